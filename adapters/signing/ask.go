package signing

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/fsm/trust"
)

const (
	// forceRegeneration is no date, which the platform's operator takes for "reissue".
	forceRegeneration = "force-regeneration"
	// askMemory is how long a request counts as pending after its annotation has gone
	// and the certificate has not. An operator may write the two apart.
	askMemory = time.Minute
	// maxAskFailures in a row make a Secret count, for askMemory, as one that cannot be annotated.
	maxAskFailures = 3
)

// ask is what this process has tried for one certificate of a Secret.
type ask struct {
	cert     string
	at       time.Time
	failures int
}

// lastAsk returns the recent request to regenerate the Secret's current certificate, or the zero value.
func (c *Class) lastAsk(secret *corev1.Secret) ask {
	last := c.asks[secret.Name]
	if last.cert != string(secret.Data[corev1.TLSCertKey]) || c.env.Now().Sub(last.at).Abs() > askMemory {
		return ask{}
	}
	return last
}

func (c *Class) asked(secret *corev1.Secret) bool {
	last := c.lastAsk(secret)
	return secret.Annotations[annotationNotAfter] == forceRegeneration || !last.at.IsZero() && last.failures == 0
}

// askable reports whether the platform issued the Secret's certificate, and Purser can ask for another.
func (c *Class) askable(secret *corev1.Secret) bool {
	return c.spec.Delegated && secret.Annotations[annotationIssuer] != "" && c.lastAsk(secret).failures < maxAskFailures
}

func (c *Class) askRegeneration(ctx context.Context, e trust.AskRegeneration) error {
	secret, err := c.objects.GetSecret(ctx, e.Secret)
	if err != nil {
		return err
	}
	if secret.ResourceVersion != e.Version {
		err = errors.New("it has changed since it was read")
	} else {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationNotAfter, forceRegeneration)
		err = c.objects.PutSecret(ctx, secret)
	}
	this := ask{cert: string(secret.Data[corev1.TLSCertKey]), at: c.env.Now()}
	if err != nil {
		this.failures = c.lastAsk(secret).failures + 1
	}
	maps.DeleteFunc(c.asks, func(_ string, old ask) bool { return this.at.Sub(old.at) > askMemory })
	c.asks[secret.Name] = this
	return err
}
