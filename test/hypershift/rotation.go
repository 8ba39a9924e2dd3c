package main

import (
	"context"
	"fmt"
	"time"

	"github.com/openshift/library-go/pkg/operator/certrotation"
	"github.com/openshift/library-go/pkg/operator/events"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
)

const day = 24 * time.Hour

// rotate starts library-go's controller for each class, with HyperShift's lifetimes.
func (p platform) rotate(ctx context.Context) {
	secrets, configMaps := p.informers.Core().V1().Secrets(), p.informers.Core().V1().ConfigMaps()
	recorder, client := events.NewInMemoryRecorder("rotation", clock.RealClock{}), announcing{p.CoreV1()}
	for _, c := range classes {
		admin := &user.DefaultInfo{Name: "system:" + c.name + ":admin", Groups: []string{"system:masters"}}
		controller := certrotation.NewCertRotationController(c.name,
			certrotation.RotatedSigningCASecret{
				Namespace: *namespace, Name: c.signer, Validity: 7 * day, Refresh: 2 * day,
				Informer: secrets, Lister: secrets.Lister(), Client: client, EventRecorder: recorder,
			},
			certrotation.CABundleConfigMap{
				Namespace: *namespace, Name: c.bundle,
				Informer: configMaps, Lister: configMaps.Lister(), Client: p.CoreV1(), EventRecorder: recorder,
			},
			certrotation.RotatedSelfSignedCertKeySecret{
				Namespace: *namespace, Name: c.leaf, Validity: 36 * time.Hour, Refresh: 6 * time.Hour,
				CertCreator: &certrotation.ClientRotation{UserInfo: admin},
				Informer:    secrets, Lister: secrets.Lister(), Client: client, EventRecorder: recorder,
			},
			recorder, noStatus{})
		go controller.Run(ctx, 1)
	}
	p.informers.Start(ctx.Done())
	p.informers.WaitForCacheSync(ctx.Done())
}

type noStatus struct{}

func (noStatus) Report(context.Context, string, error) (bool, error) { return false, nil }

// announcing prints each Secret that the rotation has written, so that a test can count the signers.
type announcing struct{ corev1client.SecretsGetter }

func (a announcing) Secrets(namespace string) corev1client.SecretInterface {
	return announcedSecrets{a.SecretsGetter.Secrets(namespace)}
}

type announcedSecrets struct{ corev1client.SecretInterface }

func (s announcedSecrets) Create(
	ctx context.Context, secret *corev1.Secret, options metav1.CreateOptions,
) (*corev1.Secret, error) {
	return announce(s.SecretInterface.Create(ctx, secret, options))
}

func (s announcedSecrets) Update(
	ctx context.Context, secret *corev1.Secret, options metav1.UpdateOptions,
) (*corev1.Secret, error) {
	return announce(s.SecretInterface.Update(ctx, secret, options))
}

func announce(secret *corev1.Secret, err error) (*corev1.Secret, error) {
	if err == nil {
		fmt.Println("wrote", secret.Name)
		time.Sleep(*delay)
	}
	return secret, err
}
