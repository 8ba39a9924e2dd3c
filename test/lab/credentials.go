package lab

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SignToken returns a service account's token with any lifetime. The API server issues none under 10 minutes.
func (l *Lab) SignToken(ctx context.Context, namespace, serviceAccount string, from, until time.Time) (string, error) {
	account, err := l.Core.ServiceAccounts(namespace).Get(ctx, serviceAccount, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	claims := fmt.Appendf(nil, `{"iss":"https://127.0.0.1","aud":["https://127.0.0.1"],"iat":%d,"nbf":%[1]d,"exp":%d,
"sub":"system:serviceaccount:%s:%s","kubernetes.io":{"namespace":%[3]q,"serviceaccount":{"name":%[4]q,"uid":%q}}}`,
		from.Unix(), until.Unix(), namespace, serviceAccount, account.UID)
	return l.sign(claims)
}

// SignLegacyToken returns the token that the token controller would put into a Secret, and the service account's UID.
func (l *Lab) SignLegacyToken(ctx context.Context, namespace, serviceAccount,
	secret string) (token, uid string, _ error) {
	account, err := l.Core.ServiceAccounts(namespace).Get(ctx, serviceAccount, metav1.GetOptions{})
	if err != nil {
		return "", "", err
	}
	token, err = l.sign(fmt.Appendf(nil, `{"iss":"kubernetes/serviceaccount","sub":"system:serviceaccount:%s:%s",
"kubernetes.io/serviceaccount/namespace":%[1]q,"kubernetes.io/serviceaccount/service-account.name":%[2]q,
"kubernetes.io/serviceaccount/service-account.uid":%q,"kubernetes.io/serviceaccount/secret.name":%q}`,
		namespace, serviceAccount, account.UID, secret))
	return token, string(account.UID), err
}

func (l *Lab) sign(claims []byte) (string, error) {
	pair, err := tls.LoadX509KeyPair(l.Path("tls.crt"), l.Path("tls.key"))
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"ES256"}`)) + "." + encode(claims)
	sum := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, pair.PrivateKey.(*ecdsa.PrivateKey), sum[:])
	if err != nil {
		return "", err
	}
	return signed + "." + encode(slices.Concat(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32)))), nil
}

// Project writes files into dir as the kubelet writes a Secret volume: all change at once, by the swap of one symlink.
func Project(dir string, files map[string]string) error {
	version := ".." + rand.Text()
	err := os.MkdirAll(filepath.Join(dir, version), 0o700)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, version, name), []byte(text), 0o600))
		if linkErr := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(linkErr, os.ErrExist) {
			err = errors.Join(err, linkErr)
		}
	}
	next := filepath.Join(dir, "..data_tmp")
	return errors.Join(err, os.Symlink(version, next), os.Rename(next, filepath.Join(dir, "..data")))
}
