package nacos

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// Credentials are empty, or hold exactly one way to authenticate. A line end after a value, as a
// file leaves it, is dropped. Printing, logging or marshalling them shows only which way it is.
type Credentials struct {
	// Username and Password log in for a token, which is renewed halfway through its life.
	Username, Password string
	// AccessToken is sent as it is, and never renewed.
	AccessToken string
	// AccessKey and SecretKey sign each request, as Alibaba Cloud's MSE expects.
	AccessKey, SecretKey string
}

// String names the way to authenticate, and none of the values.
func (c Credentials) String() string {
	switch {
	case c == Credentials{}:
		return "no credentials"
	case c.logsIn():
		return "username and password"
	case c.AccessToken != "":
		return "access token"
	default:
		return "access key and secret key"
	}
}

// Format keeps the secrets from every verb of package fmt.
func (c Credentials) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, c.String()) }

// MarshalText keeps the secrets from encoders and structured loggers.
func (c Credentials) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

func (c Credentials) logsIn() bool { return c.Username != "" || c.Password != "" }

func (c Credentials) signs() bool { return c.AccessKey != "" || c.SecretKey != "" }

// signConfiguration adds the headers by which the configuration API takes an access key, if there is one.
func (c Credentials) signConfiguration(header http.Header, resource string) {
	if !c.signs() {
		return
	}
	now := strconv.FormatInt(time.Now().UnixMilli(), 10)
	header.Set("Spas-AccessKey", c.AccessKey)
	header.Set("Timestamp", now)
	header.Set("Spas-Signature", c.sign(resource+"+"+now))
}

func (c Credentials) sign(data string) string {
	mac := hmac.New(sha1.New, []byte(c.SecretKey))
	mac.Write([]byte(data))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// cleaned returns the credentials without line ends, or why they cannot be used.
func (c Credentials) cleaned() (Credentials, error) {
	for _, value := range []*string{&c.Username, &c.Password, &c.AccessToken, &c.AccessKey, &c.SecretKey} {
		*value = strings.TrimRight(*value, "\r\n")
	}
	var problem string
	switch hasToken := c.AccessToken != ""; {
	case c.logsIn() && (hasToken || c.signs()), hasToken && c.signs():
		problem = "must be only one of username and password, accessToken, or accessKey and secretKey"
	case c.logsIn() && (c.Username == "" || c.Password == ""):
		problem = "need both a username and a password"
	case c.signs() && (c.AccessKey == "" || c.SecretKey == ""):
		problem = "need both an accessKey and a secretKey"
	case hasToken && !isToken(c.AccessToken):
		problem = `need an accessToken of at most 4096 visible ASCII characters, with no "Bearer " in front`
	default:
		return c, nil
	}
	return Credentials{}, registrar.Errorf(registrar.ErrInvalid, "the credentials %s", problem)
}

// isToken reports whether text is fit for an Authorization header.
func isToken(text string) bool {
	return text != "" && len(text) <= 4096 && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
