package server

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/kube"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller/accounts"
)

// connectAWS makes no network call. Without an aws section, it does not read the SDK's settings either.
func (s *service) connectAWS(ctx context.Context, section *config.AWS) (env accounts.Env, err error) {
	env.Token = func() string { return strings.ToLower(rand.Text()[:accounts.TokenLength]) }
	if section == nil {
		return env, nil
	}
	env.World = &provisioning.World{Settings: &section.Settings}
	if env.World.AWS, err = connectSDK(ctx); err != nil {
		return env, err
	}
	if err := section.ResolveKeep(env.World.AWS.Kinds()); err != nil {
		return env, err
	}
	switch kubeconfig, err := s.openKubeconfig(section.Kubeconfig); {
	case err == nil:
		env.World.Secrets = func(namespace string) provisioning.Secrets {
			return kubeconfig.Client().Namespace(namespace).WithRights(kube.ClaimRights)
		}
		if section.WatchClaims {
			s.claimObjects = kubeconfig
		}
	case section.Kubeconfig.Path != "" || section.WatchClaims:
		return env, err
	default: // pools and STS claims need none
		env.NoSecrets = errNoSecrets.Error()
		env.World.Secrets = func(string) provisioning.Secrets { return noSecrets{} }
	}
	return env, nil
}

var errNoSecrets = errors.New("the server has no cluster for claims' Secrets: " +
	"set aws.kubeconfig in its config, or run it in a pod")

type noSecrets struct{}

func (noSecrets) GetSecret(context.Context, string) (*corev1.Secret, error)  { return nil, errNoSecrets }
func (noSecrets) PutSecret(context.Context, *corev1.Secret, ...string) error { return errNoSecrets }
func (noSecrets) DeleteSecret(context.Context, *corev1.Secret) error         { return errNoSecrets }
