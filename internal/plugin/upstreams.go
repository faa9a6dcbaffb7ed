package plugin

import (
	"errors"
	"os"
	"regexp"
	"strconv"
)

// listenerPattern matches a socket in /proc/net/tcp that listens on 127.0.0.1 or on all addresses, and captures its port.
var listenerPattern = regexp.MustCompile(`: (?:0100007F|7F000001|00000000):([0-9A-F]{4}) 00000000:0000 0A `)

// checkUpstreamPorts stores which of ports listen, and returns an error until all have. It does not dial them, because the
// sidecar would forward the connection to the destination.
func checkUpstreamPorts(store *inputStore, ports map[int]bool) error {
	missing := map[int]bool{}
	store.read(func(in *inputs) {
		for port := range ports {
			if !in.listeningPorts[port] {
				missing[port] = true
			}
		}
	})
	if len(missing) == 0 {
		return nil
	}
	table, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return err
	}
	for _, match := range listenerPattern.FindAllStringSubmatch(string(table), -1) {
		port, _ := strconv.ParseInt(match[1], 16, 32) // The pattern matches only hexadecimal digits.
		if missing[int(port)] {
			delete(missing, int(port))
			storeListeningPort(store, int(port))
		}
	}
	if len(missing) > 0 {
		return errors.New("an upstream port does not listen")
	}
	return nil
}

func storeListeningPort(store *inputStore, port int) {
	store.update(func(in *inputs) {
		in.listeningPorts[port] = true
		in.hasUpstreamListened = true
		in.backendsVersion++
	})
}
