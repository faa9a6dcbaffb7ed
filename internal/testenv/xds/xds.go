// Package xds is a fake Envoy xDS client that records the listener updates sent by a Consul agent.
//
// It reads only listener names, such as "db:127.0.0.1:10000" for an upstream. Decoding a listener would add most of
// Envoy's API to the build.
package xds

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

const (
	clusterType  = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	listenerType = "type.googleapis.com/envoy.config.listener.v3.Listener"
)

// ListenerHistory summarizes the listener updates that a Sidecar has received.
type ListenerHistory struct {
	Listeners []string // Current listeners, sorted.
	Added     []string // In order of arrival. A listener that was removed and added again appears twice.
	Changed   []string // Listeners resent with a different version, which makes Envoy drain them.
	Removed   []string
}

// Sidecar is one delta xDS subscription.
type Sidecar struct {
	conn   *grpc.ClientConn
	stream discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesClient

	mu       sync.Mutex
	versions map[string]string // Resource version by listener name.
	history  ListenerHistory
	err      error
}

// Subscribe connects to the gRPC address of a Consul agent as the proxy with service ID proxyID, and returns once the
// first listeners are received. The subscription lasts until Close is called or ctx is done.
func Subscribe(ctx context.Context, address, proxyID, token string) (*Sidecar, error) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	s := &Sidecar{conn: conn, versions: map[string]string{}}
	if err := s.subscribe(metadata.AppendToOutgoingContext(ctx, "x-consul-token", token), proxyID); err != nil {
		s.Close()
		return nil, fmt.Errorf("subscribing as %s: %w", proxyID, err)
	}
	go s.receiveLoop()
	return s, nil
}

func (s *Sidecar) subscribe(ctx context.Context, proxyID string) (err error) {
	if s.stream, err = discovery.NewAggregatedDiscoveryServiceClient(s.conn).DeltaAggregatedResources(ctx); err != nil {
		return err
	}
	node := &core.Node{
		Id: proxyID, UserAgentName: "envoy",
		// Consul rejects Envoy versions below its supported minimum.
		UserAgentVersionType: &core.Node_UserAgentBuildVersion{
			UserAgentBuildVersion: &core.BuildVersion{Version: &envoytype.SemanticVersion{MajorNumber: 1, MinorNumber: 24}},
		},
	}
	for _, typeURL := range []string{clusterType, listenerType} {
		if err := s.stream.Send(&discovery.DeltaDiscoveryRequest{Node: node, TypeUrl: typeURL}); err != nil {
			return err
		}
	}
	for len(s.versions) == 0 {
		if err := s.receiveResponse(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sidecar) receiveLoop() {
	var err error
	for err == nil {
		err = s.receiveResponse()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = fmt.Errorf("the xDS stream has ended: %w", err)
}

// receiveResponse records one response and acknowledges it. Consul sends no further response before the acknowledgment.
func (s *Sidecar) receiveResponse() error {
	response, err := s.stream.Recv()
	if err != nil {
		return err
	}
	if response.GetTypeUrl() == listenerType {
		s.recordListeners(response)
	}
	return s.stream.Send(&discovery.DeltaDiscoveryRequest{TypeUrl: response.GetTypeUrl(), ResponseNonce: response.GetNonce()})
}

func (s *Sidecar) recordListeners(response *discovery.DeltaDiscoveryResponse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listener := range response.GetResources() {
		name := listener.GetName()
		if version, ok := s.versions[name]; !ok {
			s.history.Added = append(s.history.Added, name)
		} else if version != listener.GetVersion() {
			s.history.Changed = append(s.history.Changed, name)
		}
		s.versions[name] = listener.GetVersion()
	}
	for _, name := range response.GetRemovedResources() {
		delete(s.versions, name)
		s.history.Removed = append(s.history.Removed, name)
	}
}

// History returns the listener updates received so far. It returns an error after the stream has ended, because the
// history may then be incomplete.
func (s *Sidecar) History() (ListenerHistory, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ListenerHistory{
		Listeners: slices.Sorted(maps.Keys(s.versions)),
		Added:     slices.Clone(s.history.Added),
		Changed:   slices.Clone(s.history.Changed),
		Removed:   slices.Clone(s.history.Removed),
	}, s.err
}

// Close closes the gRPC connection, which ends the subscription.
func (s *Sidecar) Close() { _ = s.conn.Close() }
