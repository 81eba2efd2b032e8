// Package wire tests the Nacos adapter over real connections. With the build tag nacos the tests run
// against a real server, and without it against every flavour of the simulator, so that the two must agree.
package wire
