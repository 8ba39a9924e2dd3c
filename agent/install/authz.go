package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/agent"
	"github.com/purser/purser/agent/authz"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file gives the API server the agent's authorization file, with the authorizers that the cluster had.

// firstWithBlocks is the first Kubernetes version whose AuthorizationConfiguration is stable.
var firstWithBlocks = version.MajorMinor(1, 32)

const defaultAuthz = "--" + authzModeFlag + "=" + authz.DefaultModes

// useAuthz makes the agent keep the authorizers that an argument names. With "", the manifest's argument stays.
func (p *plan) useAuthz(arg string) {
	if p.authz = arg; arg != "" {
		_, p.bundle.config.Authorizers, _ = strings.Cut(arg, "=")
		p.bundle.config.AuthzOut, p.want.Authz = AuthzOut, ownAuthz
	}
}

// planAuthz leaves the authorizers alone, and says why, unless it can keep each of them. inKubeadm is the argument that
// kubeadm's config had before Purser's.
func (j *job) planAuthz(ctx context.Context, p *plan, inKubeadm string) error {
	arg := p.manifest.Authz
	if arg == ownAuthz {
		p.useAuthz(cmp.Or(j.record.Authz, inKubeadm, defaultAuthz))
		return nil
	}
	runs, err := p.cluster.version(ctx)
	if err != nil {
		return err
	}
	_, authorizers, _ := strings.Cut(arg, "=")
	_, readErr := j.readAuthorizers(authorizers)
	_, editErr := p.manifest.with(flags{Out, ownAuthz})
	switch {
	case runs.LessThan(firstWithBlocks):
		p.whyNoBlocks = fmt.Sprintf("it runs Kubernetes %s, and blocks need %s: install again after an upgrade",
			runs, firstWithBlocks)
	case arg == "":
		p.whyNoBlocks = fmt.Sprintf("its command must have one argument --%s=MODES or --%s=FILE", authzModeFlag,
			authzConfigFlag)
	case readErr != nil || editErr != nil:
		p.whyNoBlocks = cmp.Or(readErr, editErr).Error()
	case filepath.IsAbs(authorizers) && p.manifest.checkMounted(authorizers) != nil:
		p.whyNoBlocks = p.manifest.checkMounted(authorizers).Error()
	default:
		p.useAuthz(arg)
	}
	return nil
}

func (c *cluster) version(ctx context.Context) (*version.Version, error) {
	var info apiversion.Info
	body, err := c.core.RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return nil, c.failed("read the API server's version", err)
	}
	return version.ParseGeneric(info.GitVersion)
}

func (h Host) readAuthorizers(setting string) (*authz.File, error) {
	if !filepath.IsAbs(setting) {
		return authz.FromModes(setting)
	}
	text, err := h.read(setting)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster's authorizers: %w", err)
	}
	f, _, err := authz.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("cannot keep the authorizers in %s: %w", setting, err)
	}
	return f, nil
}

// seedAuthz returns the files that the API server needs to start before the agent does: none without authorizers, or if
// a good file is there, which may have blocks. The webhook is gone at once, and the API server denies without it.
func (h Host) seedAuthz(authorizers string, denials []*pb.Denial) ([]file, error) {
	if authorizers == "" {
		return nil, nil
	}
	base, err := h.readAuthorizers(authorizers)
	if err != nil {
		return nil, InputError{err}
	}
	current, _ := h.read(AuthzOut) // a missing file is no good one
	has, expressions, _ := authz.Parse(current)
	kubeconfig := authz.KubeconfigPath(AuthzOut)
	if has.Equal(base) && h.has(kubeconfig) && denials == nil {
		return nil, nil
	}
	if len(expressions) == 0 || denials != nil {
		expressions = authz.Expressions(denials)
	}
	webhook, err := authz.Serve()
	if webhook.Close(); err != nil {
		return nil, err
	}
	text, err := base.Render(expressions, kubeconfig, webhook.ID)
	return []file{{kubeconfig, webhook.Kubeconfig, ownedByRoot(0o644)}, {AuthzOut, text, ownedByRoot(0o644)}}, err
}

// holding returns the denials that have not expired.
func holding(order *pb.Order) []*pb.Denial {
	return slices.DeleteFunc(slices.Clone(order.GetDenials()), func(d *pb.Denial) bool {
		until := d.GetTarget().GetUntil()
		return until != nil && time.Now().After(until.AsTime())
	})
}

func (j *job) checkNoBlocks(m *manifest) error {
	const maxNamed = 5
	stateFile := (&agent.Config{Out: Out}).StateFile()
	state, _ := j.read(stateFile) // an agent that has never run has none
	denials := holding(agent.SavedOrder(state))
	if len(denials) == 0 || m.Authz != ownAuthz {
		return nil
	}
	return fmt.Errorf("this replica would let in whom it denies for block %s: first run purser block lift for each, "+
		"while the agent runs. If Purser is gone for good, stop the agent and delete %s",
		words.List(denials, maxNamed, ", ", (*pb.Denial).GetBlock), stateFile)
}

// joinAuthz returns the authorization files for a node that is about to join, and the cluster's order. It takes the
// authorizers from the report of the bundle's own agent, since it has that node's key to check it with.
func (h Host) joinAuthz(ctx context.Context, b *bundle) (files []file, _ *pb.Order, _ error) {
	core, err := corev1client.NewForConfig(b.server.config)
	if err != nil {
		return nil, nil, err
	}
	read := func(name, key string) string {
		configMap, failure := core.ConfigMaps(b.config.Namespace).Get(ctx, name, metav1.GetOptions{})
		if failure != nil && !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
		if failure != nil {
			return ""
		}
		return configMap.Data[key]
	}
	signed := read(b.config.ConfigMap, orders.Key)
	reported := read(b.config.ConfigMap+trust.ReportsSuffix, orders.AgentID(b.config.Name, uint32(b.config.APIServerPort)))
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the cluster's blocks, so use the directory of a node that is up: %w", err)
	}
	follower := orders.Follower{Key: b.config.PurserKey, Cluster: b.config.Cluster}
	signer, _ := note.NewSigner(strings.Trim(string(b.nodeKey), "\uFEFF \t\r\n")) // the bundle has checked it
	report := orders.OwnReport(reported, signer)
	if report == nil || follower.Offer(signed, nil) != nil || follower.Order().GetCounter() < report.GetOrder() {
		return nil, nil,
			fmt.Errorf("the cluster has no valid order, or no report of agent %s: see purser doctor", b.config.Name)
	}
	files, err = h.seedAuthz(report.GetAuthorizers(), append([]*pb.Denial{}, follower.Order().GetDenials()...))
	return files, follower.Order(), err
}
