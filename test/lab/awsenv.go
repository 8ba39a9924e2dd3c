package lab

import (
	"os"
	"strings"
)

const (
	// MotoRegion is where accounts are set up.
	MotoRegion = "us-east-1"
	// SecondRegion is the only other enabled region, since each costs moto time.
	SecondRegion = "eu-west-1"
	// deadEnd is where a program with no moto would send its calls to AWS.
	deadEnd = "http://127.0.0.1:1"
)

// AWSEnv returns the settings that keep the SDK on one loopback endpoint, with dummy credentials.
func AWSEnv(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_REGION=" + MotoRegion,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// IsAWSSetting reports whether an entry of the environment is one of the SDK's.
func IsAWSSetting(entry string) bool { return strings.HasPrefix(entry, "AWS_") }
