package registrar

import (
	"errors"
	"fmt"
)

// The kinds of failure. Every error of an adapter matches exactly one with [errors.Is].
var (
	// ErrUnauthorized means that the registry refused the credentials, or their rights.
	ErrUnauthorized = errors.New("unauthorized")
	// ErrCanceled means that the caller's context ended.
	ErrCanceled = errors.New("canceled")
	// ErrUnavailable means a failure of the network, a time-out, throttling, any other failing
	// status, or that the registry no longer holds the instance.
	ErrUnavailable = errors.New("unavailable")
	// ErrInvalid means bad input, or a malformed acknowledgement.
	ErrInvalid = errors.New("invalid")
	// ErrClosed means that the lease or the registrar was closed on purpose.
	ErrClosed = errors.New("closed")
)

// ErrInstanceGone is the case of [ErrUnavailable] in which the registry answered, and no longer
// holds the instance. An error that matches it matches ErrUnavailable too.
var ErrInstanceGone = fmt.Errorf("%w (instance gone)", ErrUnavailable)

// Error is a failure that is safe to show: it holds no secret and no part of a reply.
type Error struct {
	// Kind is one of this package's Err values.
	Kind error
	// Cause says in plain words what happened and, where that is known, how to fix it.
	// The same fault always gives the same words.
	Cause string
	// Detail is an optional further error for [errors.Is] to match, such as [context.Canceled].
	Detail error
}

// Errorf returns an [*Error] of the given kind, with a formatted cause.
func Errorf(kind error, format string, args ...any) error {
	return &Error{Kind: kind, Cause: fmt.Sprintf(format, args...)}
}

// Canceled returns the [ErrCanceled] error for a context's own error, and matches that too.
func Canceled(contextErr error) error {
	return &Error{Kind: ErrCanceled, Cause: "the caller stopped waiting", Detail: contextErr}
}

// Error returns the kind and the cause.
func (e *Error) Error() string {
	return fmt.Sprintf("%v: %s", e.Kind, e.Cause)
}

// Unwrap returns the kind, and the detail if there is one.
func (e *Error) Unwrap() []error {
	if e.Detail == nil {
		return []error{e.Kind}
	}
	return []error{e.Kind, e.Detail}
}

// Cause returns the plain words of the [*Error] in err, without its kind.
// For any other error it returns the whole message, and for nil nothing.
func Cause(err error) string {
	if typed, ok := errors.AsType[*Error](err); ok {
		return typed.Cause
	}
	if err == nil {
		return ""
	}
	return err.Error()
}
