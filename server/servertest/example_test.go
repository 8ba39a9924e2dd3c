package servertest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

func Example() {
	h, err := servertest.New(`
clusters:
  - name: prod
    namespace: prod
    layout: hypershift
    signing: managed
    apiServers: {endpoints: ["https://a:6443", "https://b:6443"]}`, 1)
	if err != nil {
		log.Fatal(err)
	}
	h.Run(time.Minute) // Purser mints the signers and leaves
	leaked := h.Cluster("prod").Secret("sre-system-admin-client-cert-key")["tls.crt"]
	stale := h.Cluster("prod").Replicas()[1]
	stale.SetFrozen(true)

	request := &pb.CreateRevocationRequest{Id: "r1", Cluster: "prod", SignerClass: "sre-break-glass"}
	if _, err := h.Revocations().CreateRevocation(context.Background(), request); err != nil {
		log.Fatal(err)
	}
	h.Run(time.Minute)
	fmt.Println(h.Revocation("r1").GetWait().GetMessage())

	stale.SetFrozen(false)
	h.Run(time.Minute)
	fmt.Println(h.Revocation("r1").GetState(), stale.Accepts(leaked))
	// Output:
	// replica b:6443 does not accept the new signer yet. Check what copies ConfigMap total-client-ca into its --client-ca-file
	// Revoked false
}
