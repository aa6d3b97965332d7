package main

import (
	"errors"

	"github.com/levee/levee"
	"github.com/levee/levee/bench/internal/peer"
)

func newLeveeLoader[K comparable, V any](levee.Config[K, V], peer.Options, *peer.Origin[K, V]) *peer.Cache[K, V] {
	return nil
}
func tagsOf[K comparable](K) []string { return nil }

type redisServer struct{ addr string }

func startRedis() (*redisServer, error) { return &redisServer{}, errors.Join() }
func (*redisServer) stop()              {}
