package leak

import (
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm/trust"
)

var advice = map[Kind]string{
	Certificate: "If a cluster of Purser's trusts its CA, purser contain blocks its user there. Anywhere else, " +
		"have its CA replaced, and meanwhile remove the role bindings of its user and groups.",
	Token: "If a cluster of Purser's has signed it, purser contain ends it, given a whole copy. " +
		"Otherwise delete its service account or Secret, or have its identity provider revoke it.",
	ExecPlugin: "The plugin gets its credentials elsewhere, and Purser has not run it. " +
		"Revoke the keys and sessions that it uses, at the cloud or identity provider.",
	OwnPlugin: "The file holds no secret, but the identity files that it names get credentials from Purser. " +
		"If those may have leaked too, run purser block create --user with the member's name, and end that login.",
	Provider: "Have its identity provider revoke its tokens.",
	Password: "Change the password.",
	PrivateKey: "It is encrypted or damaged, or fits no certificate in the file. " +
		"Find its certificate, and run the command on that.",
	Unreadable: "It is damaged or redacted, or in a file that is not here. " +
		"Find the certificate and run the command on that, or revoke each class that could have issued it.",
	Keystore: "Extract its certificates with: openssl pkcs12 -in FILE -nokeys | purser identify -",
	Archive: fmt.Sprintf("It is damaged, encrypted, larger than %d MiB, or not gzip, bzip2, tar or zip. "+
		"Unpack it, and run the command on each file.", MaxUnpacked>>20),
}

// Advice says what to do about a credential that is no class's, or returns "" for an unknown kind. cert may be nil.
func (k Kind) Advice(cert *trust.Cert, now time.Time) string {
	switch {
	case cert != nil && cert.IsCA:
		return "Whoever has this CA's key can make a certificate for any user. Have it replaced wherever it is trusted."
	case cert != nil && now.After(cert.NotAfter):
		return "It has expired, and no API server accepts it. Look in the audit log for what it was used for until then."
	case cert != nil && slices.Contains(cert.Subject.Organization, trust.Masters):
		return "It is in system:masters, which needs no role binding. Only replacing its CA everywhere revokes it."
	}
	return advice[k]
}
