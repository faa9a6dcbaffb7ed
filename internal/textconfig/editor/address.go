package editor

import (
	"net/netip"
	"strconv"
	"strings"
)

// An address is a parsed entrypoint address, "host:port/tcp", or server URL, "scheme://host:port/path".
type address struct {
	scheme string // includes the trailing "://"
	host   string
	port   int    // 0 if it cannot be parsed
	suffix string // includes the leading "/"
}

func parseAddress(text string) address {
	var a address
	if i := strings.Index(text, "://"); i >= 0 {
		a.scheme, text = text[:i+3], text[i+3:]
	}
	if i := strings.IndexByte(text, '/'); i >= 0 {
		text, a.suffix = text[:i], text[i:]
	}
	if i := strings.LastIndexByte(text, ':'); i >= 0 {
		a.host = text[:i]
		if port, err := strconv.ParseUint(strings.TrimSpace(text[i+1:]), 10, 16); err == nil {
			a.port = int(port)
		}
	}
	return a
}

func (a address) String() string { return a.scheme + a.host + ":" + strconv.Itoa(a.port) + a.suffix }

const h2cScheme = "h2c://"

func (a address) isH2C() bool { return strings.EqualFold(a.scheme, h2cScheme) }

func (a address) isUDP() bool { return strings.EqualFold(a.suffix, "/udp") }

func (a address) isLoopback() bool {
	ip, err := netip.ParseAddr(strings.Trim(a.host, "[]"))
	return err == nil && ip.IsLoopback() || strings.EqualFold(a.host, "localhost")
}
