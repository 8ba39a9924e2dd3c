package setup

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/setup/kubeconfig"
)

const (
	tokenLifetime = 365 * 24 * time.Hour
	renewWithin   = 30 * 24 * time.Hour
)

type token struct {
	text    string
	expires time.Time
}

// writeKubeconfig gives a service account a kubeconfig for one of the endpoints. Of an earlier file it keeps the token
// while that is good, the server while that is among the endpoints, and how to reach the server.
func (r *run) writeKubeconfig(ctx context.Context, path, account string, endpoints []string) (Files, error) {
	cluster, earlier := &clientcmdapi.Cluster{TLSServerName: r.admin.config.ServerName}, ""
	if file, err := kubeconfig.ReadFile(path); err == nil { // a damaged file is written again
		if current := file.Contexts[file.CurrentContext]; current != nil {
			if c := file.Clusters[current.Cluster]; c != nil {
				cluster = &clientcmdapi.Cluster{Server: c.Server, TLSServerName: c.TLSServerName, ProxyURL: c.ProxyURL}
			}
			if user := file.AuthInfos[current.AuthInfo]; user != nil {
				earlier = user.Token
			}
		}
	}
	if !slices.Contains(endpoints, cluster.Server) {
		cluster.Server = endpoints[0]
	}
	for _, ca := range r.admin.cas { // only certificates, since the administrator's file may hold more
		cluster.CertificateAuthorityData = append(cluster.CertificateAuthorityData, pki.EncodeCert(ca)...)
	}
	token, err := r.admin.goodToken(ctx, account, earlier)
	if err != nil {
		return Files{}, fmt.Errorf("cannot get a token for ServiceAccount %s: %w", account, err)
	}
	if time.Until(token.expires) < renewWithin {
		r.warnf("the token in %s expires at %s, since the API server allows no longer: run init again before then, "+
			"or raise --service-account-max-token-expiration", path, token.expires.Format(time.RFC3339))
	}
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{r.Cluster: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{account: {Token: token.text}},
		Contexts:       map[string]*clientcmdapi.Context{r.Cluster: {Cluster: r.Cluster, AuthInfo: account}},
		CurrentContext: r.Cluster,
	})
	if err != nil {
		return Files{}, err
	}
	change, err := writeFile(path, text)
	return Files{Dir: filepath.Dir(path), Endpoint: cluster.Server, TokenExpireTime: token.expires, Change: change}, err
}

// goodToken returns the earlier token if that will work for a while, and otherwise a new one.
// It never uses a token Secret, which an intruder who watches Secrets would read.
func (a *admin) goodToken(ctx context.Context, name, earlier string) (token, error) {
	accounts := a.core.ServiceAccounts(namespace)
	account, err := accounts.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return token{}, err
	}
	if expires := expiryOf(earlier); time.Until(expires) > renewWithin {
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: earlier}}
		if review, err = a.authentication.TokenReviews().Create(ctx, review, metav1.CreateOptions{}); err != nil {
			return token{}, err
		}
		// For some seconds, the API server still accepts the token of a deleted account of the same name.
		if review.Status.Authenticated && review.Status.User.UID == string(account.UID) {
			return token{earlier, expires}, nil
		}
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(tokenLifetime / time.Second))
	if request, err = accounts.CreateToken(ctx, name, request, metav1.CreateOptions{}); err != nil {
		return token{}, err
	}
	return token{request.Status.Token, request.Status.ExpirationTimestamp.UTC()}, nil
}

// expiryOf reads a JWT without verifying it. Any other text has expired long ago.
func expiryOf(jwt string) time.Time {
	var claims struct{ Exp int64 }
	if parts := strings.Split(jwt, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	return time.Unix(claims.Exp, 0).UTC()
}
