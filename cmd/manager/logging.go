package main

import (
	"github.com/go-logr/logr"
	uberzap "go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

func newLogger(options *zap.Options) logr.Logger {
	lazily := uberzap.WrapCore(func(core zapcore.Core) zapcore.Core { return lazyCore{core} })
	return zap.New(zap.UseFlagOptions(options), zap.RawZapOpts(lazily))
}

// lazyCore encodes a logger's values only when it writes a line. Each reconcile gets a logger of its own,
// which most never use, and those would make a fifth of the controller's garbage.
type lazyCore struct{ zapcore.Core }

func (c lazyCore) With(fields []zapcore.Field) zapcore.Core {
	return lazyCore{zapcore.NewLazyWith(c.Core, fields)}
}
