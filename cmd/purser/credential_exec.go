package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/purser/purser/adapters/credcache"
	"github.com/purser/purser/fsm/class"
	pb "github.com/purser/purser/proto/purser/v1"
)

const renewalTimeout = 5 * time.Second

func (c *cli) credentialExecCommand() *cobra.Command {
	cmd := command("exec --cluster C --class K", "Give kubectl a short-lived credential in your own name")
	cmd.Long = `Print an ExecCredential for kubectl, which runs this command as its credential plugin.
purser credential kubeconfig prints the kubeconfig for that.

The credential is cached in a file that only you can read. It is renewed once a fifth of its
lifetime is left, or the API server refuses it. A cached credential works while Purser is down.`
	request := credentialFlags(cmd, ownTTLUsage, 0)
	return action(cmd, func(ctx context.Context, _ []string) error {
		entry, err := c.cachedCredential(ctx, request())
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(authentication.ExecCredential{
			TypeMeta: metav1.TypeMeta{APIVersion: authentication.SchemeGroupVersion.String(), Kind: "ExecCredential"},
			Status: &authentication.ExecCredentialStatus{
				ClientCertificateData: string(entry.Cert), ClientKeyData: string(entry.Key),
				ExpirationTimestamp: &metav1.Time{Time: entry.NotAfter},
			},
		})
	})
}

// cacheSlot keeps apart the requests that could get different credentials.
func (c *cli) cacheSlot(request *pb.IssueCredentialRequest) (*credcache.Slot, error) {
	args, argsErr := c.execArgs(request)
	dir, dirErr := os.UserCacheDir()
	if err := errors.Join(argsErr, dirErr); err != nil {
		return nil, err
	}
	files, _ := c.remote.withEnvironment() // the socket needs no identity
	if address, _ := c.serverAddress(); !files.hasIdentity() && !strings.HasPrefix(address, "unix://") {
		if slot, login := savedLogin(address); login != nil {
			return credcache.Open(slot.CredentialDir(), fmt.Sprintf("%q %q", args, credcache.TokenHolder(login.Tokens.ID)))
		}
	}
	return credcache.Open(filepath.Join(dir, "purser", "credentials"), fmt.Sprintf("%q %q", args, files.holder()))
}

// holder tells whose the identity files are now. It stays the same when they are only renewed.
func (f remoteFiles) holder() string {
	if f.token != "" {
		token, _ := f.readToken() // connect reports an unreadable file
		return credcache.TokenHolder(*token)
	}
	if pair, err := f.readPair(); err == nil {
		return string(pair.Leaf.RawIssuer) + string(pair.Leaf.RawSubject)
	}
	return ""
}

func (c *cli) cachedCredential(ctx context.Context, request *pb.IssueCredentialRequest) (*credcache.Entry, error) {
	uncached := func(err error) { progress("warning: the credential is not cached: " + err.Error()) }
	slot, err := c.cacheSlot(request)
	if err != nil {
		uncached(err)
		return c.freshCredential(ctx, request)
	}
	cached := slot.Load(time.Now())
	works := cached != nil && !cached.Refused(ctx)
	if works && !cached.Stale(time.Now()) {
		return cached, nil
	}
	if works { // so kubectl waits neither for another process, nor for long
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, renewalTimeout)
		defer cancel()
	}
	if unlock, err := slot.Lock(!works); err == nil {
		defer func() { _ = unlock() }()
	} else if works {
		return cached, nil
	}
	if latest := slot.Load(time.Now()); latest != nil && (cached == nil || !bytes.Equal(latest.Cert, cached.Cert)) {
		return latest, nil // another process has just renewed it
	}
	fresh, err := c.freshCredential(ctx, request)
	switch {
	case err != nil && works:
		progress(fmt.Sprintf("warning: your credential expires at %s, and cannot be renewed: %s",
			cached.NotAfter.Format(time.RFC3339), status.Convert(err).Message()))
		return cached, nil
	case err != nil:
		return nil, err
	}
	if err := slot.Save(fresh, class.MaxTTL); err != nil {
		uncached(err)
	}
	return fresh, nil
}

func (c *cli) freshCredential(ctx context.Context, request *pb.IssueCredentialRequest) (*credcache.Entry, error) {
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	defer func() { _ = c.conn.Close() }()
	issued, err := c.issue(ctx, request)
	if err != nil {
		return nil, err
	}
	credential := issued.GetCredential()
	return &credcache.Entry{
		Cert: issued.certPEM, Key: issued.keyPEM, ServerCAs: issued.GetServerCas(),
		Server: issued.GetServer(), ServerName: issued.GetTlsServerName(), ProxyURL: issued.GetProxyUrl(),
		IssueTime: credential.GetIssueTime().AsTime(), NotAfter: credential.GetNotAfter().AsTime(),
	}, nil
}
