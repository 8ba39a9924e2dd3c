package signing

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
)

// scan returns a *trust.Scan. It keeps only the class's certificates, so other objects cost no memory.
func (s *Snapshot) scan(ctx context.Context, e trust.ScanSecrets) (fsm.Result, error) {
	c, now := s.class, s.class.env.Now()
	links := func(found, among trust.Certs) trust.Certs {
		lineage := e.Lineage
		lineage.Certs = slices.Concat(lineage.Certs, found)
		return append(found, lineage.Extend(among, now)...)
	}
	isLeaf := func(cert *trust.Cert) bool {
		return cert.ForClients() && !isProbe(cert) && e.Signers.SignerOf(cert) != nil
	}

	scan, inConfigMaps := &trust.Scan{}, trust.Certs(nil)
	visitSecret := func(secret *corev1.Secret) {
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			certs := pki.FindCerts(secret.Data[key])
			if scan.Links = links(scan.Links, certs); c.holdsOwnKey(secret.Data[key]) {
				scan.PurserKey = secret.Name
			}
			if leaves := certs.Where(isLeaf); len(leaves) > 0 {
				scan.Holdings = append(scan.Holdings, trust.Holding{
					Secret: secret.Name, Key: key, Certs: leaves, Version: secret.ResourceVersion, Asked: c.asked(secret),
					Askable: key == corev1.TLSCertKey && c.askable(secret),
				})
			}
		}
	}
	visitConfigMap := func(configMap *corev1.ConfigMap) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(configMap.Data)), maps.Keys(configMap.BinaryData))
		slices.Sort(keys)
		for _, key := range keys {
			inConfigMaps = links(inConfigMaps, pki.FindCerts([]byte(pki.BundleIn(configMap, key))))
		}
	}
	err := c.env.all([]func() error{
		func() error { return c.objects.EachSecret(ctx, "!"+probeLabel, visitSecret) },
		func() error { return c.objects.EachConfigMap(ctx, visitConfigMap) },
	})
	if err != nil {
		return nil, err
	}
	scan.Links = append(scan.Links, inConfigMaps...)
	return scan, nil
}
