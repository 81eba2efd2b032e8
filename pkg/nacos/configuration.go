package nacos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// The operations on configurations. A deletion is a write.
const (
	OpReadConfiguration  Operation = "read_configuration"
	OpWriteConfiguration Operation = "write_configuration"
)

// MaxConfigurationBytes is the longest content that a client reads or writes. A form can triple its
// length, and Nacos's web server takes forms of up to 2 MiB.
const MaxConfigurationBytes = 512 << 10

// ErrConfigurationTooLarge matches the failure for content of more than [MaxConfigurationBytes].
var ErrConfigurationTooLarge = errors.New("configuration too large")

var errTooLarge = &registrar.Error{
	Kind: registrar.ErrInvalid, Detail: ErrConfigurationTooLarge,
	Cause: fmt.Sprintf("the configuration is larger than %d KiB: shorten it", MaxConfigurationBytes>>10),
}

// Configuration names one text in Nacos's configuration service. All three parts are required.
type Configuration struct {
	// Namespace is the ID of a Nacos namespace, such as "public".
	Namespace, Group, DataID string
}

var configurationName = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,128}$`)

func (id Configuration) validate() error {
	for _, part := range [][2]string{{"namespace", id.Namespace}, {"group", id.Group}, {"data ID", id.DataID}} {
		if !configurationName.MatchString(part[1]) {
			return registrar.Errorf(registrar.ErrInvalid, "the configuration's %s %.64q must be 1 to 128 letters, digits and _ . : -", part[0], part[1])
		}
	}
	return nil
}

// ReadConfiguration returns a configuration's content with one request, or "" if Nacos has none: it
// stores no empty one. Reads can trail a write by a moment.
func (c *Client) ReadConfiguration(ctx context.Context, id Configuration) (string, error) {
	via, err := c.connectFor(ctx, id)
	if err != nil {
		return "", err
	}
	var content string
	api, answered := via.dialect.configurations, false
	// v3 wraps the content in JSON, where a byte can take six.
	req := request{op: OpReadConfiguration, method: http.MethodGet, path: api.readPath, limit: 7 * MaxConfigurationBytes}
	err = c.sendFor(ctx, via, id, req, func(r reply) (err error) {
		answered = true
		content, err = api.readContent(r)
		return err
	})
	// An invalid reply that was never read is one past the limit.
	if len(content) > MaxConfigurationBytes || (!answered && errors.Is(err, registrar.ErrInvalid)) {
		return "", errTooLarge
	}
	return content, err
}

// WriteConfiguration creates or replaces a configuration, with one request. Nacos 3's own API demands a login for it.
func (c *Client) WriteConfiguration(ctx context.Context, id Configuration, content string) error {
	switch {
	case len(content) > MaxConfigurationBytes:
		return errTooLarge
	case strings.TrimSpace(content) == "" || !utf8.ValidString(content):
		return registrar.Errorf(registrar.ErrInvalid, "the configuration must be UTF-8 text, and not blank")
	}
	return c.changeConfiguration(ctx, id, request{method: http.MethodPost, form: url.Values{"content": {content}}.Encode()})
}

// DeleteConfiguration removes a configuration, with one request. It succeeds if there is none.
func (c *Client) DeleteConfiguration(ctx context.Context, id Configuration) error {
	return c.changeConfiguration(ctx, id, request{method: http.MethodDelete})
}

func (c *Client) changeConfiguration(ctx context.Context, id Configuration, req request) error {
	via, err := c.connectFor(ctx, id)
	if err != nil {
		return err
	}
	req.op, req.path = OpWriteConfiguration, via.dialect.configurations.writePath
	return c.sendFor(ctx, via, id, req, via.dialect.configurations.readChange)
}

func (c *Client) connectFor(ctx context.Context, id Configuration) (route, error) {
	if err := id.validate(); err != nil {
		return route{}, err
	}
	return c.connect(ctx)
}

// sendFor addresses a request to a configuration, and sends it.
func (c *Client) sendFor(ctx context.Context, via route, id Configuration, req request, read func(reply) error) error {
	query, resource := via.dialect.configurations.address(id)
	header := via.session.header.Clone()
	if req.form != "" {
		header.Set("Content-Type", "application/x-www-form-urlencoded;charset=UTF-8")
	}
	via.session.credentials.signConfiguration(header, resource)
	// Only a request that has a service is told apart when it is refused for its rights.
	req.query, req.header, req.service, req.timeout = query.Encode(), header, &Service{}, requestTimeout
	return c.send(ctx, via, req, func(r reply) error { return id.explain(read(r)) })
}

// explain rewords the failures whose usual advice is about services.
func (id Configuration) explain(err error) error {
	switch {
	case errors.Is(err, errNoRights), errors.Is(err, errUnexplained):
		return registrar.Errorf(registrar.ErrUnauthorized,
			"the Nacos user lacks rights on configuration %s in the Nacos namespace %s, group %s: grant them to its role", id.DataID, id.Namespace, id.Group)
	case errors.Is(err, errNoSuchAPI):
		return registrar.Errorf(registrar.ErrUnavailable, "the server has no configuration service at this URL: check that Nacos does not run for naming alone")
	}
	return err
}
