package main

import (
	"maps"
	"strings"
	"testing"
)

func TestCountSkipReasons_InterleavedTests(t *testing.T) {
	got, err := countSkipReasons(strings.NewReader(`
		{"Action":"output","Package":"p","Test":"A","Output":"    a_test.go:1: starting\n"}
		{"Action":"output","Package":"p","Test":"A","Output":"    a_test.go:2: slow\n"}
		{"Action":"output","Package":"q","Test":"A","Output":"    a_test.go:3: no root\n"}
		{"Action":"output","Package":"p","Test":"A","Output":"--- SKIP: A (0.00s)\n"}
		{"Action":"output","Package":"q","Test":"A","Output":"        no nomad\n"}
		{"Action":"skip","Package":"p","Test":"A"}
		{"Action":"skip","Package":"q","Test":"A"}
		{"Action":"output","Package":"p","Test":"B/one","Output":"    b_test.go:4: slow\n"}
		{"Action":"skip","Package":"p","Test":"B/one"}
		{"Action":"output","Package":"p","Test":"B","Output":"    b_test.go:5: done\n"}
		{"Action":"pass","Package":"p","Test":"B"}
		{"Action":"skip","Package":"untested"}`))
	if expected := map[string]int{"slow": 2, "no root\nno nomad": 1}; err != nil || !maps.Equal(got, expected) {
		t.Errorf("got %v and error %v, expected %v", got, err, expected)
	}
}
