// Olmcheck runs the Operator Framework's validators on a bundle's directory.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: olmcheck BUNDLE_DIRECTORY")
	}
	bundle, err := manifests.GetBundleFromDir(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	// Not the validator of architectures, which pulls the images.
	validators := append(slices.Clone(validation.DefaultBundleValidators),
		validation.ObjectValidator,
		validation.OperatorHubV2Validator,
		validation.StandardCapabilitiesValidator,
		validation.StandardCategoriesValidator,
		validation.AlphaDeprecatedAPIsValidator,
		validation.GoodPracticesValidator,
	)
	faults := 0
	for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
		for _, finding := range slices.Concat(result.Errors, result.Warnings) {
			fmt.Println(finding)
		}
		faults += len(result.Errors)
	}
	if faults > 0 {
		log.Fatalf("%s has %d errors", bundle.Name, faults)
	}
	fmt.Printf("%s passes %d validators\n", bundle.Name, len(validators))
}
