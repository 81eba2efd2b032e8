package routes

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/watch/registryv1"
)

// These are the CRD's limits again, because a peer's routes have passed no API server of ours.
const (
	maxRoutes  = 16
	maxItems   = 8
	maxText    = 256
	maxWeight  = 1_000_000
	maxTimeout = time.Hour
)

// maxRegexSteps is enough for any expression that has no counted repeat.
const maxRegexSteps = 2 * maxText

var (
	serviceName = regexp.MustCompile(`^[a-z0-9-]{1,63}/[^/\pZ\pC]+$`)
	meshDomain  = regexp.MustCompile(`^[a-z0-9.-]{1,253}$`)
	path        = regexp.MustCompile(`^/[!-~]*$`)
	headerName  = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	printable   = regexp.MustCompile(`^[ -~]+$`)
	// unicodeEscape finds \p, \P and \x{. No path needs them, and parsing one can take milliseconds.
	unicodeEscape = regexp.MustCompile(`(^|[^\\])(\\\\)*\\([pP]|x\{)`)
)

// check returns the first thing in a projection that a client should not be given. The error begins with
// the field's path, and quotes nothing, because a peer's text is part of a reply.
func check(p *Projection) error {
	namespace, _, _ := strings.Cut(p.GetService(), "/")
	return cmp.Or(
		need(serviceName.MatchString(p.GetService()), "service must be NAMESPACE/NAME"),
		need(p.GetServiceFilter() == nil, "serviceFilter must be left out"),
		each("routes", p.GetRoutes(), 1, maxRoutes, func(route *registryv1.GammaRoute) error { return checkRoute(route, namespace) }))
}

func checkRoute(route *registryv1.GammaRoute, namespace string) error {
	timeout := route.GetTimeout().AsDuration()
	return cmp.Or(
		each("matches", route.GetMatches(), 1, maxItems, checkMatch),
		each("backends", route.GetBackends(), 1, maxItems, func(backend *registryv1.GammaBackend) error { return checkBackend(backend, namespace) }),
		need(slices.ContainsFunc(route.GetBackends(), func(b *registryv1.GammaBackend) bool { return b.GetWeight() > 0 }), "backends must have a weight above 0"),
		need(timeout >= 0 && timeout <= maxTimeout, "timeout must be from 0s to 1h"))
}

func checkMatch(match *registryv1.GammaMatch) error {
	var err error
	switch prefix, exact, regex := match.GetPrefix(), match.GetExact(), match.GetRegex(); {
	case exact+regex == "":
		err = need(isPath(prefix), "prefix must be a path such as /v2")
	case prefix+regex == "":
		err = need(isPath(exact), "exact must be a path such as /v2")
	case prefix+exact == "":
		err = checkRegex(regex)
	default:
		err = errors.New("prefix, exact and regex exclude each other")
	}
	return cmp.Or(err, each("headers", match.GetHeaders(), 0, maxItems, func(header *registryv1.GammaHeaderMatch) error {
		return cmp.Or(
			need(headerName.MatchString(header.GetName()), "name must be the name of a header"),
			need(isText(header.GetValue()), "value must be 1 to 256 printable ASCII characters"))
	}))
}

func checkRegex(regex string) error {
	if !isText(regex) || unicodeEscape.MatchString(regex) {
		return errors.New(`regex must be at most 256 printable ASCII characters, with no \p or \x{: a path has any other character as %XX`)
	}
	parsed, err := syntax.Parse(regex, syntax.Perl)
	if refusal, ok := errors.AsType[*syntax.Error](err); ok {
		return fmt.Errorf("regex must be in RE2's syntax (%s)", refusal.Code)
	} else if err != nil {
		return err
	}
	return need(steps(parsed) <= maxRegexSteps, "regex is too complex: use + or * in place of a large count")
}

// steps is about the length of an expression's program. Compiling one to find out can take 80 MiB.
func steps(parsed *syntax.Regexp) int {
	total := 1
	if parsed.Op == syntax.OpLiteral {
		total = len(parsed.Rune)
	}
	for _, part := range parsed.Sub {
		total += steps(part)
	}
	if parsed.Op == syntax.OpRepeat {
		total *= max(parsed.Min, parsed.Max, 1) // The parser keeps the product of nested counts to 1,000.
	}
	return total
}

func checkBackend(backend *registryv1.GammaBackend, namespace string) error {
	name, isLocal := strings.CutPrefix(backend.GetService(), namespace+"/")
	domain, isItsOwn := strings.CutPrefix(backend.GetCluster(), name+"."+namespace+".")
	return cmp.Or(
		need(isLocal && serviceName.MatchString(backend.GetService()), "service must be in the namespace of the service that it serves"),
		need(isItsOwn && meshDomain.MatchString(domain), "cluster must be NAME.NAMESPACE.MESH-DOMAIN"),
		need(backend.GetWeight() <= maxWeight, "weight must be at most 1000000"))
}

func isText(text string) bool { return len(text) <= maxText && printable.MatchString(text) }

func isPath(text string) bool {
	return len(text) <= maxText && path.MatchString(text) && !strings.ContainsAny(text, "?#") && !strings.Contains(text, "//")
}

func need(ok bool, complaint string) error {
	if ok {
		return nil
	}
	return errors.New(complaint)
}

func each[T any](field string, items []T, least, most int, check func(T) error) error {
	if len(items) < least || len(items) > most {
		return fmt.Errorf("%s must have %d to %d items", field, least, most)
	}
	for i, item := range items {
		if err := check(item); err != nil {
			return fmt.Errorf("%s[%d].%w", field, i, err)
		}
	}
	return nil
}
