package main

import (
	"strings"
	"testing"
)

func TestCommandsInTheServersContainerTakeItsFlags(t *testing.T) {
	const server = "/metricache\x00serve\x00--redis-url=memory\x00"
	for _, c := range [][3]string{
		{"metricache doctor", server, "metricache doctor --redis-url=memory"},
		{"/metricache purge --tenant=x", server, "/metricache purge --redis-url=memory --tenant=x"},
		{"metricache purge --redis-url=other", server, "metricache purge --redis-url=other"},
		{"metricache version", server, "metricache version"},
		{"metricache doctor", "/sbin/init\x00serve\x00--quiet\x00", "metricache doctor"},
		{"metricache doctor", "", "metricache doctor"},
	} {
		if got := strings.Join(withServersFlags(strings.Fields(c[0]), []byte(c[1])), " "); got != c[2] {
			t.Errorf("%s became %s, want %s", c[0], got, c[2])
		}
	}
}
