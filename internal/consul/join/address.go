package join

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// Address is the gossip address of an agent.
type Address struct {
	Host string // a normalized IP address or host name
	Port uint16 // 0 selects the joining agent's own port in that gossip pool
}

var (
	// hostNamePattern rejects an all-digit last label, which indicates a mistyped IP address.
	hostNamePattern = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]*\.)*[a-z0-9_-]*[a-z_][a-z0-9_-]*\.?$`)

	errInvalidAddress = errors.New(`expected one host or IP address with an optional gossip port, such as "10.0.0.1", ` +
		`"consul.example.com:8301" or "[fd00::1]:8301"; or a "provider=..." string`)
	errInvalidPort = errors.New("the port must be a number from 1 to 65535")
)

// ParseAddress parses a host with an optional port. Errors do not quote text, which may be a misplaced secret.
func ParseAddress(text string) (Address, error) {
	var address Address
	text = strings.TrimSpace(text)
	host, port, err := net.SplitHostPort(text)
	switch {
	case strings.Contains(text, "/"):
		return Address{}, errInvalidAddress
	case err == nil:
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return Address{}, errInvalidPort
		}
		address.Port = uint16(n)
	case strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]"):
		host = text[1 : len(text)-1]
	default:
		host = text
	}

	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		address.Host = ip.Unmap().String()
	} else if address.Host = strings.ToLower(host); !hostNamePattern.MatchString(address.Host) {
		return Address{}, errInvalidAddress
	}
	return address, nil
}

func (a Address) withDefaultPort(port uint16) Address {
	return Address{a.Host, cmp.Or(a.Port, port)}
}

func (a Address) String() string {
	if a.Port == 0 {
		return a.Host
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}
