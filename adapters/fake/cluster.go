package fake

import (
	"crypto/tls"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/trust"
)

// Cluster is a namespace and the API server replicas that trust its CA bundle. A test uses its
// methods to arrange and inspect the world: they are not intercepted, and never fail.
type Cluster struct {
	// Changed is called with the name and version of each object that changes, as an informer would be.
	Changed func(object, version string)
	// OwnCerts are the client certificates of Purser's kubeconfig.
	OwnCerts trust.Certs
	// ServingCerts are what the replicas serve with.
	ServingCerts trust.Certs
	// Advertised is the number of addresses in the EndpointSlice default/kubernetes.
	Advertised int
	// Leases gives each replica an identity Lease of its own, which it renews while it is up.
	Leases bool
	// Forbidden denies Purser the EndpointSlice and the delegated-authentication ConfigMap.
	Forbidden bool
	// ReadOnlyDelegatedAuth denies Purser only the right to update that ConfigMap.
	ReadOnlyDelegatedAuth bool
	// HideClientCAs keeps the replicas from naming their client CAs in a handshake.
	HideClientCAs bool
	// HoldsSecrets puts the namespace into the guarded cluster itself.
	HoldsSecrets bool
	// AdminGroups have every right, and no other user has any. Nodes has the names of the Node objects.
	AdminGroups, Nodes []string
	// Kubelets, if set, returns the HTTP status with which the kubelet at an address answers a client certificate.
	Kubelets func(address string, client *tls.Certificate) int32
	// Admit, if set, may refuse the data of a Secret, as a webhook would.
	Admit func(data map[string][]byte) error

	name, total string
	env         Env
	version     int
	uid         types.UID // empty while the namespace is gone
	created     metav1.Time
	secrets     map[string]*corev1.Secret
	configMaps  map[string]*corev1.ConfigMap

	// stored has each version that a ConfigMap has had, oldest first.
	stored []*corev1.ConfigMap

	replicas []*Replica
	routes   map[string]func() *Replica
	// published has each total bundle that an API server would load, oldest first.
	published     []publication
	delegatedAuth corev1.ConfigMap
	parsed        map[string]trust.Certs
}

// NewCluster returns an empty namespace, with a replica at each address that
// trusts the ConfigMap named total.
func NewCluster(name, total string, addresses []string, env Env) *Cluster {
	c := &Cluster{Changed: func(_, _ string) {}, name: name, total: total, env: env, Advertised: len(addresses)}
	c.routes, c.parsed = map[string]func() *Replica{}, map[string]trust.Certs{}
	c.delegatedAuth.ResourceVersion, c.delegatedAuth.Data = c.nextVersion(), map[string]string{}
	for _, address := range addresses {
		c.replicas = append(c.replicas, &Replica{cluster: c, address: address, ticket: &tls.ClientSessionState{}})
	}
	c.CreateNamespace()
	return c
}

func (c *Cluster) nextVersion() string {
	c.version++
	return strconv.Itoa(c.version)
}

// Version changes whenever an object does.
func (c *Cluster) Version() int { return c.version }

// Compact forgets the earlier versions of the ConfigMaps, as a busy API server does.
func (c *Cluster) Compact() { c.stored = nil }

// DeleteNamespace deletes the namespace with all that is in it.
func (c *Cluster) DeleteNamespace() {
	names := slices.Concat(slices.Sorted(maps.Keys(c.secrets)), slices.Sorted(maps.Keys(c.configMaps)))
	c.uid, c.secrets, c.configMaps = "", map[string]*corev1.Secret{}, map[string]*corev1.ConfigMap{}
	for _, name := range names {
		c.Changed(name, "")
	}
}

// CreateNamespace recreates the namespace: empty, and with another UID.
func (c *Cluster) CreateNamespace() {
	c.DeleteNamespace()
	c.uid, c.created = types.UID("uid-"+c.nextVersion()), metav1.NewTime(c.env.Now())
}

// Secrets returns a copy of each Secret, ordered by name.
func (c *Cluster) Secrets() []corev1.Secret {
	var secrets []corev1.Secret
	for _, name := range slices.Sorted(maps.Keys(c.secrets)) {
		secrets = append(secrets, *c.secrets[name].DeepCopy())
	}
	return secrets
}

// Secret returns a copy of a Secret's data, or nil.
func (c *Cluster) Secret(name string) map[string][]byte {
	if secret := c.secrets[name]; secret != nil {
		return secret.DeepCopy().Data
	}
	return nil
}

// SetSecret replaces a Secret's data. With nil, it deletes the Secret.
func (c *Cluster) SetSecret(name string, data map[string][]byte) {
	secret := c.secrets[name].DeepCopy()
	switch {
	case data == nil:
		delete(c.secrets, name)
		c.version++
		c.Changed(name, "")
		return
	case secret == nil:
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	secret.Data = data
	c.storeSecret(secret)
}

func (c *Cluster) storeSecret(secret *corev1.Secret) {
	secret = secret.DeepCopy()
	secret.ResourceVersion = c.nextVersion()
	c.secrets[secret.Name] = secret
	c.Changed(secret.Name, secret.ResourceVersion)
	c.showSessions(secret)
}

// Bundle returns the PEM text in a ConfigMap.
func (c *Cluster) Bundle(name string) string {
	if configMap := c.configMaps[name]; configMap != nil {
		return pki.BundleIn(configMap, signing.BundleKey)
	}
	return ""
}

// SetBundle replaces the PEM text in a ConfigMap.
func (c *Cluster) SetBundle(name, text string) {
	data := c.ConfigMap(name)
	data[signing.BundleKey] = text
	c.SetConfigMap(name, data)
}

// ConfigMap returns a copy of a ConfigMap's data, which is empty if there is no such ConfigMap.
func (c *Cluster) ConfigMap(name string) map[string]string {
	data := map[string]string{}
	if configMap := c.configMaps[name]; configMap != nil {
		maps.Copy(data, configMap.Data)
	}
	return data
}

// SetConfigMap replaces all of a ConfigMap's data.
func (c *Cluster) SetConfigMap(name string, data map[string]string) {
	c.storeConfigMap(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data})
}

func (c *Cluster) storeConfigMap(configMap *corev1.ConfigMap) {
	configMap = configMap.DeepCopy()
	configMap.ResourceVersion = c.nextVersion()
	c.configMaps[configMap.Name], c.stored = configMap, append(c.stored, configMap)
	c.Changed(configMap.Name, configMap.ResourceVersion)
	if configMap.Name == c.total || configMap.Name == c.total+trust.OrderSuffix {
		c.publish(c.Bundle(c.total), configMap.Data[orders.Key])
		c.runAgents()
	}
}
