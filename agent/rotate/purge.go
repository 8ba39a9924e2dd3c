package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/purser/purser/adapters/pki"
	kubeconfigs "github.com/purser/purser/adapters/setup/kubeconfig"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file clears the cluster of what a holder may have left for the new CA to sign.

const (
	// purgeTimeout bounds one try, since the agent does nothing else meanwhile. The next try goes on from there.
	purgeTimeout = 20 * time.Second
	// A report has room for so many names of each kind.
	maxNames, maxNameLength = 15, 100
)

var (
	signingRequests = schema.GroupVersionResource{
		Group: "certificates.k8s.io", Version: "v1", Resource: "certificatesigningrequests",
	}
	secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
	rbac       = schema.GroupVersion{Group: "rbac.authorization.k8s.io", Version: "v1"}
)

type object = unstructured.Unstructured

type purger struct {
	ctx    context.Context
	client dynamic.Interface
}

// Purge implements Machine.
func (Linux) Purge(ctx context.Context, address string, admin pki.Pair, ca *trust.Cert, purged *pb.Purge) error {
	ctx, cancel := context.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	config := &rest.Config{Host: "https://" + address, QPS: -1, WarningHandler: rest.NoWarnings{}}
	config.ServerName, config.CAData = "kubernetes", pki.EncodeCert(ca)
	var pairErr error
	config.CertData, config.KeyData, pairErr = admin.PEM()
	client, err := dynamic.NewForConfig(config)
	if err := errors.Join(pairErr, err); err != nil {
		return err
	}
	return PurgeCluster(ctx, client, ca, purged)
}

// PurgeCluster is Machine.Purge, with an administrator's client.
func PurgeCluster(ctx context.Context, client dynamic.Interface, ca *trust.Cert, purged *pb.Purge) (err error) {
	p := purger{ctx, client}
	purged.BootstrapTokens = cmp.Or(purged.GetBootstrapTokens(), &pb.Listing{})
	purged.SigningRequests = cmp.Or(purged.GetSigningRequests(), &pb.Listing{})
	// The tokens go first, since each can make a request that is approved without a person.
	if err := p.deleteEach(secrets, metav1.NamespaceSystem, ofType(corev1.SecretTypeBootstrapToken),
		func(*object) bool { return true }, purged.GetBootstrapTokens()); err != nil {
		return err
	}
	isUnsigned := func(o *object) bool {
		certificate, _, _ := unstructured.NestedString(o.Object, "status", "certificate")
		return certificate == ""
	}
	if err := p.deleteEach(signingRequests, "", "", isUnsigned, purged.GetSigningRequests()); err != nil {
		return err
	}
	// kubeadm keeps the old CA's key there for two hours, and would give it to a control plane node that joins.
	if err := p.deleteEach(secrets, metav1.NamespaceSystem, "metadata.name=kubeadm-certs",
		func(*object) bool { return true }, &pb.Listing{}); err != nil {
		return err
	}
	if err := p.publish(ca); err != nil {
		return fmt.Errorf("cannot write ConfigMap kube-public/cluster-info: %w", err)
	}
	if purged.TokenSecrets, err = p.newest(ofType(corev1.SecretTypeServiceAccountToken), secrets); err != nil {
		return err
	}
	purged.RoleBindings, err = p.newest("", rbac.WithResource("clusterrolebindings"), rbac.WithResource("rolebindings"))
	return err
}

func ofType(t corev1.SecretType) string { return "type=" + string(t) }

func (p purger) each(resource schema.GroupVersionResource, namespace, fields string, visit func(*object) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return p.client.Resource(resource).Namespace(namespace).List(ctx, options)
	})
	pages.PageBufferSize = 0
	return pages.EachListItem(p.ctx, metav1.ListOptions{FieldSelector: fields}, func(item runtime.Object) error {
		o, _ := item.(*object)
		return visit(o)
	})
}

func nameOf(o *object) string {
	return fmt.Sprintf("%.*s", maxNameLength, strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/"))
}

// deleteEach lists again until nothing is left. It removes finalizers, since an object that is being deleted still
// works.
func (p purger) deleteEach(resource schema.GroupVersionResource, namespace, fields string, selects func(*object) bool,
	deleted *pb.Listing) error {
	client := p.client.Resource(resource).Namespace(namespace)
	for found := true; found; {
		found = false
		err := p.each(resource, namespace, fields, func(o *object) (err error) {
			if !selects(o) {
				return nil
			}
			if found = true; len(o.GetFinalizers()) > 0 {
				const noFinalizers = `{"metadata": {"finalizers": null}}`
				_, err = client.Patch(p.ctx, o.GetName(), types.MergePatchType, []byte(noFinalizers), metav1.PatchOptions{})
			}
			if err = cmp.Or(err, client.Delete(p.ctx, o.GetName(), metav1.DeleteOptions{})); apierrors.IsNotFound(err) {
				err = nil
			}
			if err == nil {
				deleted.Total++
				deleted.Names = append(deleted.Names[max(0, len(deleted.GetNames())+1-maxNames):], nameOf(o))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot delete the %s: %w", resource.Resource, err)
		}
	}
	return nil
}

// publish gives cluster-info the new CA. A node that joins takes its ca.crt from there.
func (p purger) publish(ca *trust.Cert) error {
	client := p.client.Resource(configMaps).Namespace(metav1.NamespacePublic)
	info, err := client.Get(p.ctx, "cluster-info", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	text, _, _ := unstructured.NestedString(info.Object, "data", "kubeconfig")
	config, err := kubeconfigs.Parse([]byte(text))
	if err != nil {
		return errors.New("its kubeconfig is damaged: repair or delete it")
	}
	for _, cluster := range config.Clusters {
		cluster.CertificateAuthorityData = pki.EncodeCert(ca)
	}
	data, err := clientcmd.Write(*config)
	if err := cmp.Or(err, unstructured.SetNestedField(info.Object, string(data), "data", "kubeconfig")); err != nil {
		return err
	}
	_, err = client.Update(p.ctx, info, metav1.UpdateOptions{})
	return err
}

func (p purger) newest(fields string, resources ...schema.GroupVersionResource) (*pb.Listing, error) {
	type entry struct {
		name    string
		created time.Time
	}
	var entries []entry
	listing := &pb.Listing{}
	for _, resource := range resources {
		err := p.each(resource, "", fields, func(o *object) error {
			entries = append(entries, entry{nameOf(o), o.GetCreationTimestamp().Time})
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("cannot list the %s: %w", resource.Resource, err)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return b.created.Compare(a.created) })
	for _, e := range entries {
		if listing.Total++; len(listing.GetNames()) < maxNames {
			listing.Names = append(listing.Names, e.name)
		}
	}
	return listing, nil
}
