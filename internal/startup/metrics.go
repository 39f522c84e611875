package startup

import (
	"flag"

	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// SecureMetrics serves metrics over TLS to callers whom the API server allows
// to get /metrics. The certificate is certDir's tls.crt and tls.key if they
// exist at start-up, and self-signed otherwise. The program needs the right to
// create TokenReviews and SubjectAccessReviews.
func SecureMetrics(address, certDir string) metricsserver.Options {
	return metricsserver.Options{
		BindAddress:    address,
		SecureServing:  true,
		CertDir:        certDir,
		FilterProvider: filters.WithAuthenticationAndAuthorization,
	}
}

// MetricsFlags adds a controller's flags for its metrics. Call the result once they are parsed.
func MetricsFlags(flags *flag.FlagSet) func() metricsserver.Options {
	address := flags.String("metrics-bind-address", ":8080", "where to serve metrics; 0 for nowhere")
	secure := flags.Bool("metrics-secure", true, "serve metrics over TLS, and only to callers who may get /metrics")
	return func() metricsserver.Options {
		if *secure {
			return SecureMetrics(*address, "/etc/tls/private")
		}
		return metricsserver.Options{BindAddress: *address}
	}
}
