package validators

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// Validators for scalar values.
var (
	PlainText = String("Invalid value", "must be plain text", ingress.CheckText)
	Word      = String("Invalid value", "must be plain text without spaces", ingress.CheckWord)
	Port      = int64validator.Between(1, group.MaxPort)

	Protocol = String("Invalid protocol", "must be tcp, http, grpc or udp", func(text string) error {
		switch traefik.Protocol(strings.ToLower(text)) {
		case traefik.TCP, traefik.HTTP, traefik.GRPC, traefik.UDP:
			return nil
		}
		return errors.New(`write "tcp", "http", "grpc" or "udp"`)
	})

	CIDR = String("Invalid CIDR", "must be a CIDR or an IP address", func(text string) error {
		if _, err := netip.ParsePrefix(text); err == nil {
			return nil
		}
		if ip, err := netip.ParseAddr(text); err != nil || ip.Zone() != "" {
			return errors.New(`write a range such as "10.0.0.0/8", or one IP address`)
		}
		return nil
	})

	LogLevel = String("Invalid log level", "must be a log level", func(text string) error {
		if !slices.Contains(group.LogLevels, strings.ToUpper(text)) {
			return errors.New("write one of " + strings.Join(group.LogLevels, ", "))
		}
		return nil
	})
)

// DurationBetween validates that a duration is in [minimum, maximum]. It ignores unparsable text, which the attribute's
// custom type rejects.
func DurationBetween(minimum, maximum time.Duration) validator.String {
	rangeText := fmt.Sprintf("from %s to %s", tfvalue.FormatDuration(minimum), tfvalue.FormatDuration(maximum))
	return String("Invalid duration", "must be "+rangeText, func(text string) error {
		if d, err := time.ParseDuration(text); err == nil && (d < minimum || d > maximum) {
			return errors.New("write a duration " + rangeText)
		}
		return nil
	})
}

// Namespace validates the name of a Nomad namespace.
var Namespace = String("Invalid namespace", "must be a Nomad namespace", address.CheckNamespace)

// Validators for names.
var (
	PoolName   = String("Invalid name", "must be the name of a pool", ingress.CheckPoolName)
	ConsulName = String("Invalid name", "must be the name of a Consul service", ingress.CheckConsulName)
)

// HTTPAddress validates the address of an HTTP API. It rejects an empty string, so that an accidentally empty value
// does not default to localhost.
var HTTPAddress = String("Invalid address", "must be the address of an HTTP API", client.CheckAddress)

// maxCIDRs is the maximum size of a CIDR set. Terraform compares a set's elements pairwise during apply.
const maxCIDRs = 1000

// CheckCIDRCount returns an error if plan exceeds maxCIDRs and is larger than state. An oversized set that does not
// grow gets a warning, so that it can be reduced incrementally.
func CheckCIDRCount(attribute string, plan, state tfvalue.CIDRs) diag.Diagnostics {
	n := len(plan.Elements())
	if n <= maxCIDRs {
		return nil
	}
	return diag.Diagnostics{diagnostics.New("Too many addresses", attribute, "%s has %d entries, and the limit is %d, since "+
		"Terraform's run time is quadratic in a set's size. Merge adjacent ranges, or filter in a firewall.",
		attribute, n, maxCIDRs).AsErrorIf(n > len(state.Elements()))}
}
