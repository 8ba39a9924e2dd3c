package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/purser/purser/test/lab"
)

// fleet is clusters with one class of one leaf each, whose objects are on an API server of their own.
type fleet struct {
	*lab.Site
	clusters int
	distance lab.Distance
}

// newFleet leaves each class trusted, and the server stopped.
func newFleet(b *testing.B, clusters int) *fleet {
	l, err := lab.Start(context.Background(), 1)
	lab.Need(b, err)
	b.Cleanup(func() { must(b, l.Stop()) })
	f := &fleet{clusters: clusters}
	f.Site, err = l.NewSite(b.Context())
	must(b, err)
	b.Cleanup(f.Stop)
	var standIns sync.Map
	objects, err := f.NewFleet(b.Context(), clusters, func(objects *lab.Fleet, namespace string) {
		if s, ok := standIns.Load(namespace); ok {
			s.(*standIn).trust(objects.Bundle(namespace))
		}
	})
	must(b, err)
	var config strings.Builder
	config.WriteString("clusters:\n")
	for i, name := range objects.Names {
		s := newStandIn(b, l, &f.distance)
		standIns.Store(name, s)
		fmt.Fprintf(&config,
			`  - {name: %s, namespace: %[1]s, labels: {env: prod, tenth: "%d"}, kubeconfig: purser.kubeconfig, apiServers: {endpoints: ["https://%s"]},
     signerClasses: [{name: ops, signerSecret: signer, bundleConfigMap: ca, leaves: [{secret: admin, commonName: admin}]}]}
`, name, i%10, s.address)
	}
	must(b, f.Configure(config.String()))
	f.serve(b, 0)
	for trusted, before := 0, -1; trusted < clusters; {
		must(b, f.Server.Until(b.Context(), func() error {
			f.awaitRest(b)
			if trusted = strings.Count(f.Run(b.Context(), "class", "list").Stdout, " Trusted "); trusted == before {
				return fmt.Errorf("%d classes are trusted", trusted)
			}
			return nil
		}))
		before = trusted
	}
	f.Server.Terminate()
	return f
}

// serve starts a new server, at this distance from the API server and from each replica, and lets it come to rest.
func (f *fleet) serve(b *testing.B, roundTrip time.Duration) {
	f.distance.Set(roundTrip)
	must(b, f.RenewTokens(b.Context()))
	if path, replica := f.Path("purser.kubeconfig"), f.Lab.Replicas[0]; roundTrip > 0 {
		near, err := os.ReadFile(path)
		far := bytes.ReplaceAll(near, []byte(replica.Address()), []byte(f.distance.Relay(b, replica)))
		if must(b, errors.Join(err, os.WriteFile(path, far, 0o600))); bytes.Equal(near, far) {
			b.Fatal("the kubeconfig does not name the API server")
		}
	}
	must(b, f.Serve(b.Context()))
	f.awaitRest(b)
}

// calls returns how many requests the API server has answered.
func (f *fleet) calls(b *testing.B) (total float64) {
	metrics, err := f.Lab.Core.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	must(b, err)
	for line := range strings.Lines(string(metrics)) {
		if strings.HasPrefix(line, "apiserver_request_total{") {
			count, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, '}')+1:]), 64)
			must(b, err)
			total += count
		}
	}
	return total
}

// awaitRest returns after a second in which the server has hardly run.
func (f *fleet) awaitRest(b *testing.B) {
	for before := time.Duration(0); ; {
		time.Sleep(time.Second)
		used := cpu(b, f.Server.PID())
		if used-before <= 20*time.Millisecond {
			return
		}
		before = used
	}
}
