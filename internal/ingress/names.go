package ingress

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
)

// MaxNameLength is the longest service name whose Consul name fits in a DNS label.
const MaxNameLength = 63 - len(group.ConsulPrefix)

var validNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// CheckName validates the name of a new service. Nomad, Consul and Traefik each normalize case or punctuation
// differently, and no two valid names normalize to the same value.
func CheckName(name string) error {
	switch {
	case !validNamePattern.MatchString(name):
		return errors.New("a name is lower-case letters, digits and hyphens, and starts and ends with a letter or a digit")
	case len(name) > MaxNameLength:
		return fmt.Errorf("a name has at most %d characters, since its Consul service name is %s<name>", MaxNameLength, group.ConsulPrefix)
	case strings.HasPrefix(name, group.SidecarPrefix) || strings.HasSuffix("-"+name, "-sidecar-proxy"):
		return errors.New("names that start with connect-proxy- or end with sidecar-proxy belong to sidecars")
	}
	return nil
}

// MaxPoolNameLength is the longest pool name whose default Consul name fits in a DNS label.
const MaxPoolNameLength = 63 - len("ingress-pool-")

// CheckPoolName validates the name of a pool.
func CheckPoolName(name string) error {
	if len(name) > MaxPoolNameLength {
		return fmt.Errorf("a name has at most %d characters, since the pool's Consul service name is %s", MaxPoolNameLength,
			pool.ConsulName("<name>"))
	}
	return CheckName(name)
}

// CheckConsulName validates the Consul service name that is a pool's mesh identity.
func CheckConsulName(name string) error {
	switch {
	case !validNamePattern.MatchString(name) || len(name) > 63:
		return errors.New("a name is at most 63 lower-case letters, digits and hyphens, and starts and ends with a letter or a digit")
	case name == pool.AdminService || name == "consul" || strings.HasSuffix(name, "-sidecar-proxy"):
		return fmt.Errorf("consul, %s and names that end with -sidecar-proxy are reserved", pool.AdminService)
	}
	return nil
}

var unsafeTextPattern = regexp.MustCompile("[\"'`\\\\\\p{C}]|[$%{]\\{")

// CheckText rejects a value that Nomad would interpolate, or that another parser could interpret as syntax.
func CheckText(value string) error {
	switch {
	case value == "" || strings.TrimSpace(value) != value:
		return errors.New("it must not be empty, nor start or end with a space")
	case unsafeTextPattern.MatchString(value):
		return errors.New("it must not contain quotes, backticks, backslashes, control characters, {{, ${ or %{")
	}
	return nil
}

// CheckWord is [CheckText] for a value that must not contain spaces.
func CheckWord(value string) error {
	if strings.Contains(value, " ") {
		return errors.New("it must not contain a space")
	}
	return CheckText(value)
}

// MaxLabelLength is the maximum length of a job or group name, which is stored as a Consul metadata value.
const MaxLabelLength = 512

// jobEndpoints are the path suffixes that Nomad's API parses as a job sub-endpoint, even when they are part of the job
// name.
var jobEndpoints = []string{
	"action", "actions", "allocations", "deployment", "deployments", "dispatch", "dispatch/payload", "evaluate", "evaluations",
	"periodic/force", "plan", "revert", "scale", "services", "stable", "submission", "summary", "tag", "versions",
}

// CheckJobName rejects a name that Nomad accepts, but with which the job cannot be read or cannot run.
func CheckJobName(name string) error {
	for _, endpoint := range jobEndpoints {
		if strings.HasSuffix(name, "/"+endpoint) {
			return fmt.Errorf("a job whose name ends in /%s can be neither read nor stopped, since Nomad's API parses that as a request "+
				"about another job", endpoint)
		}
	}
	if name == "." || name == ".." {
		return errors.New("a job name of one dot or two cannot be used in a URL")
	}
	return checkLabel(name)
}

// CheckGroupName rejects a group name that Nomad accepts, but with which a sidecar cannot run.
func CheckGroupName(name string) error {
	switch {
	case name != strings.ToLower(name):
		return errors.New("a group with a sidecar can have no upper-case letter in its name")
	case strings.Contains(name, "//") || strings.Contains(name, "/./") || strings.Contains(name, "/../"):
		return errors.New("with //, /./ or /../ in a group's name, Consul can neither find its services nor remove them")
	}
	return checkLabel(name)
}

func checkLabel(name string) error {
	switch {
	case strings.Contains(name, "="):
		return errors.New("the CNI plugins cannot set up a network for a name that contains =")
	case len(name) > MaxLabelLength:
		return fmt.Errorf("a name has at most %d bytes", MaxLabelLength)
	}
	return nil
}

// CheckDestination rejects a name that Consul does not allow as an upstream's destination.
func CheckDestination(name string) error {
	if name == "*" {
		return errors.New("an upstream names exactly one service, so it cannot be *")
	}
	return nil
}
