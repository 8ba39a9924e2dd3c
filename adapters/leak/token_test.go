package leak

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"slices"
	"testing"

	"github.com/go-jose/go-jose/v4"

	pb "github.com/purser/purser/proto/purser/v1"
)

func TestOnlyASignedTokenHasClaims(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	newKey := func(cluster string) (*ecdsa.PrivateKey, *pb.TokenKeys) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(err)
		set, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: "same"}}})
		must(err)
		return key, &pb.TokenKeys{Cluster: cluster, Jwks: set}
	}
	sign := func(key *ecdsa.PrivateKey, payload string) *Secret {
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: key, KeyID: "same"}},
			nil)
		must(err)
		signed, err := signer.Sign([]byte(payload))
		must(err)
		token, err := signed.CompactSerialize()
		must(err)
		return &Secret{Token: token}
	}
	key, prod := newKey("prod")
	_, dev := newKey("dev")
	stranger, _ := newKey("")
	clusters := []*pb.TokenKeys{dev, {Cluster: "broken", Jwks: []byte("<")}, prod,
		{Cluster: "clone", Jwks: prod.GetJwks()}}

	const bound = `{"exp": 1900000000, "jti": "j", "kubernetes.io": {"namespace": "ci", "serviceaccount": {"name": "bot"}}}`
	if got := sign(key, bound).Claims(clusters); !slices.Equal(got.GetClusters(), []string{"prod", "clone"}) ||
		got.GetJti() != "j" || got.GetServiceAccount() != "bot" {
		t.Errorf("the claims are %v", got)
	}
	for what, secret := range map[string]*Secret{
		"a stranger's token": sign(stranger, bound),
		"a person's token":   sign(key, `{"sub": "alice", "exp": 1900000000}`),
		"no JWT":             {Token: "abcdef.0123456789abcdef"},
	} {
		if got := secret.Claims(clusters); got != nil {
			t.Errorf("%s has the claims %v", what, got)
		}
	}
}
