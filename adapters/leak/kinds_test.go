package leak

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/text/encoding/unicode"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

// password is in no file but as a secret.
const password = "correct-horse-battery-staple"

// signers has a key for each algorithm of tokens. Each is that of a cluster, which is named after the algorithm.
var signers = sync.OnceValue(func() map[jose.SignatureAlgorithm]crypto.Signer {
	keys := map[jose.SignatureAlgorithm]crypto.Signer{}
	keys[jose.RS256], _ = rsa.GenerateKey(rand.Reader, 2048)
	keys[jose.ES256], _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	keys[jose.ES384], _ = ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	keys[jose.ES512], _ = ecdsa.GenerateKey(elliptic.P521(), rand.Reader)
	return keys
})

func clusterKeys() []*pb.TokenKeys {
	clusters := []*pb.TokenKeys{{Cluster: "broken", Jwks: []byte("<")}, {Cluster: "empty"}}
	for algorithm, key := range signers() {
		set := []byte(asJSON(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: "k", Use: "sig"}}}))
		clusters = append(clusters, &pb.TokenKeys{Cluster: string(algorithm), Jwks: set},
			&pb.TokenKeys{Cluster: "a clone of " + string(algorithm), Jwks: set})
	}
	return clusters
}

func signedToken(t *testing.T, algorithm jose.SignatureAlgorithm, key crypto.Signer, id, payload string) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: id}}, nil)
	must(t, err)
	signed, err := signer.Sign([]byte(payload))
	must(t, err)
	token, err := signed.CompactSerialize()
	must(t, err)
	return token
}

// has checks the kinds or names of what a file has, without their places.
func (find finder) has(t *testing.T, name, file, want string) []Credential {
	t.Helper()
	found := find(name, file, "")
	var got []string
	for _, c := range found {
		c.Source = ""
		got = append(got, describe([]Credential{c}))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("%s has %q, want %q", name, got, want)
	}
	return found
}

func keysOfEachKind(t *testing.T, find finder) {
	_, edKey, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	keys := map[string]crypto.Signer{"Ed25519": edKey}
	for algorithm, key := range signers() {
		keys[string(algorithm)] = key
	}
	for name, key := range keys {
		alice := leakedBy(t, key, "alice")
		forms := []string{alice.key}
		switch key := key.(type) {
		case *rsa.PrivateKey:
			forms = append(forms, asPEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
		case *ecdsa.PrivateKey:
			der, err := x509.MarshalECPrivateKey(key)
			must(t, err)
			forms = append(forms, asPEM("EC PRIVATE KEY", der))
		}
		for i, form := range forms {
			name := fmt.Sprint(name, " in form ", i)
			if found := find.has(t, name, form, "private key"); len(found) == 1 && found[0].KeyID == "" {
				t.Errorf("%s has no id", name)
			}
			find.has(t, name+" with its certificate", form+alice.cert, "alice")
		}
	}
	root, rootErr := lab.NewCA("ca")
	next, nextErr := lab.NewCA("ca")
	must(t, rootErr, nextErr)
	crossed, crossErr := next.Recertify(root, time.Now().Add(time.Hour))
	carol, carolErr := next.Client("carol")
	must(t, crossErr, carolErr)
	find.has(t, "an intermediate with its root's name", string(carol.Cert)+string(crossed.Cert)+string(root.Cert),
		"carol under ca")
	find.has(t, "a CA as a client", leaked{cert: string(root.Cert)}.kubeconfig(), "ca")
}

func tokensOfEachKind(t *testing.T, find finder) {
	const (
		bound = `{"exp":1900000000,"jti":"j","kubernetes.io":{"namespace":"ci","serviceaccount":{"name":"bot","uid":"u"}}}`
		old   = `{"kubernetes.io/serviceaccount/namespace":"ci","kubernetes.io/serviceaccount/secret.name":"s",` +
			`"kubernetes.io/serviceaccount/service-account.name":"bot","kubernetes.io/serviceaccount/service-account.uid":"u"}`
	)
	rsaKey := signers()[jose.RS256]
	token := signedToken(t, jose.RS256, rsaKey, "k", bound)
	config := func(token string) string { return "users:\n- name: a\n  user:\n    token: " + token + "\n" }
	verified := map[string]string{
		"a legacy token":  signedToken(t, jose.RS256, rsaKey, "", old),
		"a header":        "curl -H 'Authorization: Bearer " + token + "'.",
		"a Secret":        "data:\n  namespace: Y2k=\n  token: " + b64(token) + "\n",
		"twice":           token + "\n" + config(token),
		"a folded scalar": config(">-\n      " + token),
		"in JSON":         asJSON(map[string]string{"token": token}),
	}
	for algorithm, key := range signers() {
		verified[string(algorithm)] = config(signedToken(t, algorithm, key, "k", bound))
	}
	for name, file := range verified {
		if found := find.has(t, name, file, "token"); len(found) == 1 && found[0].Secret.Claims(clusterKeys()) == nil {
			t.Errorf("%s has no claims", name)
		}
	}
	for name, file := range map[string]string{
		"a stranger's token": signedToken(t, jose.ES256, ecKey(t), "k", strings.Replace(bound, "bot", password, 1)),
		"another key id":     signedToken(t, jose.RS256, rsaKey, "other", bound),
		"a person's token":   signedToken(t, jose.RS256, rsaKey, "k", `{"sub":"`+password+`","exp":1900000000}`),
		"a cut signature":    token[:len(token)-40],
		"an opaque token":    config(password),
	} {
		if found := find.has(t, name, file, "token"); len(found) == 1 && found[0].Secret.Claims(clusterKeys()) != nil {
			t.Errorf("%s has claims", name)
		}
	}
	find.has(t, "a token beside another", token+" --token="+password, "token, token")

	// Unlike a certificate, a field has no marker that tells of a part that was lost.
	for encoding, encode := range encodings {
		found := find("a token in "+encoding, encode(config(token)), "")
		if !slices.ContainsFunc(found, func(c Credential) bool { return c.Secret.Claims(clusterKeys()) != nil }) {
			t.Errorf("a token in %s has %q", encoding, describe(found))
		}
		find.has(t, "a password in "+encoding, encode("users:\n- name: a\n  user:\n    password: "+password), "password")
	}
	find.has(t, "a token after a long prefix", logs["compose"](inLines("config: "+b64(config(token)), 200)), "token")
	for width := 50; width < 80; width++ {
		named := inLines("config: "+b64("kind: Config\ncurrent-context: production\n"+config(password)), width)
		find.has(t, fmt.Sprint("a token after a name, folded at ", width), named, "token")
	}
	for log, write := range logs {
		for length := 0; length < 57; length += 4 {
			file := "# " + stamp(1) + " by the nightly job " + strings.Repeat("#", length) +
				"\nkind: Config\ncurrent-context: production\npreferences: {}\nusers:\n- name: a\n  user:\n    password: x\n"
			name := fmt.Sprint("a password at the end of a block in ", log, " ", length)
			find.has(t, name, write(wrap(file, "", 76)+"done"), "password")
		}
	}
}

func kubeconfigsInOtherStyles(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	alice := leakedBy(t, ecKey(t), "alice")
	const user = "users:\n- name: a\n  user:\n    "
	bigEndian, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(alice.kubeconfig())
	bare, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(alice.kubeconfig())
	for name, c := range map[string][2]string{
		"UTF-16BE":                   {bigEndian, "alice"},
		"UTF-16 with no BOM":         {bare, "alice"},
		"UTF-16 in base64":           {b64(bigEndian), "alice"},
		"UTF-16 in wrapped base64":   {wrap(bigEndian, "", 76), "alice"},
		"gzip in wrapped base64":     {wrap(gzipped(alice.kubeconfig()), "", 76), "alice"},
		"base64 for URLs":            {base64.RawURLEncoding.EncodeToString([]byte(gzipped(alice.kubeconfig()))), "alice"},
		"an anchor":                  {user + "exec: &plugin\n      command: aws\n", "exec plugin"},
		"an alias":                   {"x: &t " + password + "\n" + user + "token: *t\n", "token"},
		"a value below a comment":    {user + "token: # ours\n\n      id:" + password + "\n", "token"},
		"a value like a mask":        {user + "password: '***" + password + "'\n", "password"},
		"a value in other letters":   {user + "password: пароль\n", "password"},
		"a value that starts so":     {user + "password: nullable\n", "password"},
		"a file of a token":          {user + "tokenFile: /run/token\n", "token"},
		"empty values":               {user + "token: \"\"\n    password: null\n    exec: null\n    tokenFile:\n", ""},
		"a user named as its secret": {"users: [{name: " + password + ", user: {token: " + password + "}}]", "token"},
	} {
		find.has(t, name, c[0], c[1])
	}
}

func ordinaryFiles(t *testing.T, find finder) {
	cryptotest.SetGlobalRandom(t, *seed)
	ca, err := lab.NewCA("ca")
	must(t, err)
	block, _ := pem.Decode(ca.Cert)
	var busy, sums strings.Builder
	for n := range 300 {
		sum := sha256.Sum256(fmt.Append(nil, n))
		fmt.Fprintf(&busy, "GET /api/v1/namespaces/kube-system/pods?continue=%s 200 %d ms id=%x trace=%s\n",
			base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"v":"meta.k8s.io/v1","start":"web-%d"}`, n)), n, sum,
			rand.Text())
		fmt.Fprintf(&sums, "example.com/module v1.%d.0 h1:%s\n", n, b64(string(sum[:])))
	}
	picture := make([]byte, 100_000)
	_, _ = rand.Read(picture)
	files := map[string]string{
		"no bytes":       "",
		"checksums":      sums.String(),
		"a table":        strings.Repeat("1000 10 20 30 40 50 60 70 80 90 10 20 30 40 50 60 70\n", 9),
		"a binary file":  string(picture),
		"a data URL":     `<img src="data:image/png;base64,` + b64(string(picture)) + `">`,
		"an attachment":  wrap(string(picture), "", 76),
		"a gzipped log":  gzipped(busy.String()),
		"a prompt":       logs["timestamps"]("Enter the password:\nlogged in\n"),
		"a Windows path": `C:\bob\new\x64\a.txt is 100% done & well`,
		"a manifest": "kind: Pod\nspec:\n  automountServiceAccountToken: false\n  imagePullSecrets: [{name: " +
			"my-token}]\n",
		"a diff of sums":  fmt.Sprintf("-%x\n+%x\n", sha256.Sum256(nil), sha256.Sum256(picture)),
		"a diff of paths": "-adapters/leak/kubeconfig\n+adapters/leak/certificate\n",
	}
	for log, write := range logs {
		files["a log with "+log] = write(busy.String())
	}
	for name, file := range files {
		find.has(t, name, file, "")
	}
	find.has(t, "a CA in DER", string(block.Bytes), "ca")
	find.has(t, "a kubeconfig with no user", "clusters:\n- cluster:\n    certificate-authority-data: "+
		b64(string(ca.Cert))+"\nusers: []\n", "ca")
}
