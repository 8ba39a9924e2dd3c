package leak

import (
	"encoding/json"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

var tokenAlgorithms = []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512}

// claims has those of a bound token, and of a legacy one.
type claims struct {
	jwt.Claims
	Bound struct {
		Namespace      string `json:"namespace"`
		ServiceAccount struct {
			Name string `json:"name"`
			UID  string `json:"uid"`
		} `json:"serviceaccount"`
	} `json:"kubernetes.io"`
	Namespace string `json:"kubernetes.io/serviceaccount/namespace"`
	Secret    string `json:"kubernetes.io/serviceaccount/secret.name"`
	Name      string `json:"kubernetes.io/serviceaccount/service-account.name"`
	UID       string `json:"kubernetes.io/serviceaccount/service-account.uid"`
}

// Claims returns what a service account token says, with the clusters whose keys have signed it. It returns nil if
// none has: the claims of any other token may be made up, or be secret.
func (s *Secret) Claims(clusters []*pb.TokenKeys) *pb.TokenClaims {
	if s == nil {
		return nil
	}
	token, err := jwt.ParseSigned(s.Token, tokenAlgorithms)
	if err != nil {
		return nil
	}
	var c claims
	var signers []string
	for _, cluster := range clusters {
		var set jose.JSONWebKeySet
		_ = json.Unmarshal(cluster.GetJwks(), &set) // a set that cannot be read has no keys
		for _, key := range set.Keys {
			// An old token has no key id.
			if id := token.Headers[0].KeyID; (id == "" || id == key.KeyID) && token.Claims(key, &c) == nil {
				signers = append(signers, cluster.GetCluster())
				break
			}
		}
	}
	account := c.Bound.ServiceAccount
	switch {
	case len(signers) == 0 || c.Secret == "" && (account.Name == "" || c.Expiry == nil):
		return nil
	case c.Secret != "":
		return &pb.TokenClaims{
			Clusters: signers, Namespace: c.Namespace, ServiceAccount: c.Name, ServiceAccountUid: c.UID, Secret: c.Secret,
		}
	}
	return &pb.TokenClaims{
		Clusters: signers, Namespace: c.Bound.Namespace, ServiceAccount: account.Name, ServiceAccountUid: account.UID,
		Jti: c.ID, ExpireTime: fsm.Timestamp(c.Expiry.Time()),
	}
}
