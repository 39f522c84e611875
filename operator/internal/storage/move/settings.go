package move

import (
	"errors"
	"flag"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Settings is how the operator was told to make moves.
type Settings struct {
	// Image has the program mover. Without one, no move is made.
	Image string
	// PerNode is the most moves that copy to or from one node at once.
	PerNode uint
	// BytesPerSecond limits each move while its pod runs. Zero is no limit.
	BytesPerSecond int64
	// DisruptionNamespace has the slots, if that is not the operator's namespace.
	DisruptionNamespace string
	// Leader is the Lease that the operator holds while it works, if it has one.
	Leader client.ObjectKey
	// Commander, if set, stands in for the network between the operator and the movers.
	Commander Commander
}

// AddFlags adds the flags that fill the settings in.
func (s *Settings) AddFlags(flags *flag.FlagSet) {
	flags.UintVar(&s.PerNode, "moves-per-node", 1, "the most moves that copy to or from one node at once")
	flags.StringVar(&s.DisruptionNamespace, "disruption-namespace", "", "the `NAMESPACE` of the Leases that count nodes out of service, if it is not WATCH_NAMESPACE")
	s.BytesPerSecond = 200 << 20
	flags.Func("move-bandwidth", "the most `BYTES` that a move sends in a second while its pod runs; 0 is no limit (default 200Mi)", func(text string) error {
		limit, err := resource.ParseQuantity(text)
		if err != nil || limit.Sign() < 0 || limit.Sign() > 0 && limit.Value() < 1<<20 {
			return errors.New("must be 0, or a quantity from 1Mi up")
		}
		s.BytesPerSecond = limit.Value()
		return nil
	})
}
