package provisioning

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/fsm/account"
)

// The keys of a claim's Secret, and of a customer's.
const (
	KeyIDField     = "aws_access_key_id"
	SecretKeyField = "aws_secret_access_key" //nolint:gosec // the name of a field
)

const roundAnnotation = "purser/key-round"

func (v *Visit) secrets(reference string) (Secrets, string) {
	namespace, name, _ := strings.Cut(reference, "/")
	return v.Secrets(namespace), name
}

// readSecret returns the claim's Secret, or one that is ready to be created.
func (v *Visit) readSecret(ctx context.Context) (*corev1.Secret, account.Secret, error) {
	secrets, name := v.secrets(v.account.GetTenancy().GetAccess().GetSecret())
	secret, err := secrets.GetSecret(ctx, name)
	if apierrors.IsNotFound(err) {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, account.Secret{}, nil
	}
	if err != nil {
		return nil, account.Secret{}, err
	}
	tag, round := secret.Annotations[account.TagAnnotation], secret.Annotations[roundAnnotation]
	return secret, account.Secret{Exists: true, Tag: tag, Round: round, KeyID: string(secret.Data[KeyIDField])}, nil
}

func (v *Visit) readOwnSecret(ctx context.Context) (*corev1.Secret, error) {
	secret, seen, err := v.readSecret(ctx)
	if err == nil && seen.Exists && !account.OwnSecret(v.account, seen) {
		return nil, errors.New("the Secret is someone else's")
	}
	return secret, err
}

func (v *Visit) mintKey(ctx context.Context) error {
	secret, err := v.readOwnSecret(ctx)
	if err != nil {
		return err
	}
	var key Key
	user, tenancy := account.AdminUser(v.account), v.account.GetTenancy()
	err = v.change(ctx, func(m Member) (err error) {
		if err = m.EnsureUser(ctx, user); err == nil {
			key, err = m.CreateKey(ctx, user)
		}
		return err
	})
	if err != nil {
		return err
	}
	old := string(secret.Data[SecretKeyField])
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[KeyIDField], secret.Data[SecretKeyField] = []byte(key.ID), []byte(key.Secret)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, account.TagAnnotation, tenancy.GetTag())
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, roundAnnotation, tenancy.GetKeyRound())
	secrets, _ := v.secrets(tenancy.GetAccess().GetSecret())
	return scrub(secrets.PutSecret(ctx, secret), key.Secret, key.ID, old)
}

func (v *Visit) deleteSecret(ctx context.Context) error {
	secret, err := v.readOwnSecret(ctx)
	if err != nil || secret.ResourceVersion == "" {
		return err
	}
	secrets, _ := v.secrets(v.account.GetTenancy().GetAccess().GetSecret())
	if err := secrets.DeleteSecret(ctx, secret); !apierrors.IsNotFound(err) {
		return scrub(err, string(secret.Data[SecretKeyField]))
	}
	return nil
}

// scrub takes values out of an error, since a webhook may quote the Secret that it refuses.
func scrub(err error, values ...string) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	for _, value := range values {
		if value != "" {
			encoded := base64.StdEncoding.EncodeToString([]byte(value))
			message = strings.NewReplacer(value, "[redacted]", encoded, "[redacted]").Replace(message)
		}
	}
	return errors.New(message)
}

// enterAsCustomer returns a BYOC account through its owner's keys.
func (v *Visit) enterAsCustomer(ctx context.Context) (Member, error) {
	reference := v.account.GetTenancy().GetAccess().GetByocSecret()
	secrets, name := v.secrets(reference)
	secret, err := secrets.GetSecret(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("the customer's keys in Secret %s: %w", reference, err)
	}
	field := func(name string) string { return strings.TrimSpace(string(secret.Data[name])) }
	key := Key{ID: field(KeyIDField), Secret: field(SecretKeyField)}
	if key.ID == "" || key.Secret == "" {
		message := fmt.Sprintf("Secret %s needs both %s and %s", reference, KeyIDField, SecretKeyField)
		return nil, &account.Error{Class: account.BadCredentials, Message: message}
	}
	if err := v.checkTarget(ctx); err != nil {
		return nil, err
	}
	m := v.AWS.Enter(Access{AccountID: v.account.GetAwsAccountId(), Key: key})
	return m, v.checkCaller(ctx, m)
}
