// Command hypershift is the platform of Purser's end-to-end tests. It rotates certificates with library-go, as
// HyperShift does. HyperShift's other controllers cannot be imported, so it has doubles of them.
//
// It is a module of its own, since library-go needs a replace directive.
package main

import (
	"context"
	"flag"
	"log"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "an administrator's kubeconfig for the management cluster")
	namespace  = flag.String("namespace", "", "the control plane's namespace")
	delay      = flag.Duration("delay", 0, "the pause after each write of the rotation")

	otherCAs    = flag.String("other-cas", "", "build ConfigMap client-ca from the total bundle and this file")
	signing     = flag.Bool("signing", false, "approve and sign CertificateSigningRequests")
	revocations = flag.Bool("revocations", false, "serve CertificateRevocationRequests")
	hasty       = flag.Bool("hasty", false, "ask for signers until one is newer than the request, and not wait for that")
	credulous   = flag.Bool("credulous", false, "report success without asking the pods")
)

// class is one of HyperShift's two signer classes.
type class struct{ name, signer, bundle, leaf string }

func classOf(owner string) class {
	prefix := owner + "-system-admin-"
	return class{owner + "-break-glass", prefix + "signer", prefix + "signer-ca", prefix + "client-cert-key"}
}

var classes = []class{classOf("customer"), classOf("sre")}

// platform is the clients of all controllers.
type platform struct {
	kubernetes.Interface
	dynamic   dynamic.Interface
	informers informers.SharedInformerFactory
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.UserAgent = -1, "hypershift"
	p := platform{Interface: kubernetes.NewForConfigOrDie(config), dynamic: dynamic.NewForConfigOrDie(config)}
	p.informers = informers.NewSharedInformerFactoryWithOptions(p, 0, informers.WithNamespace(*namespace))
	p.rotate(ctx)
	if *otherCAs != "" {
		go repeat(ctx, p.buildClientCA)
	}
	if *signing {
		go repeat(ctx, p.signRequests)
	}
	if *revocations {
		go repeat(ctx, p.serveRevocations)
	}
	repeat(ctx, p.mergeTotal)
	return nil
}

// repeat logs each error that differs from the one before.
func repeat(ctx context.Context, sync func(context.Context) error) {
	var last string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := sync(ctx); err != nil && err.Error() != last {
			last = err.Error()
			log.Print(last)
		}
	}, 50*time.Millisecond)
}
