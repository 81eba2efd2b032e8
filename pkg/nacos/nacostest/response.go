package nacostest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// response is an answer, or the lack of one. Status 0 is a malformed status line.
type response struct {
	status  int
	body    []byte
	outcome Outcome
	// lost breaks the connection, refused says that there never was one, and cut breaks it in the body.
	lost, refused, cut bool
}

func (r response) contentType() string {
	if len(r.body) > 0 && r.body[0] == '{' {
		return "application/json"
	}
	return "text/plain;charset=UTF-8"
}

func text(status int, body string) response {
	if status != http.StatusOK {
		return response{status: status, body: []byte(body), outcome: Rejected}
	}
	return response{status: status, body: []byte(body), outcome: Accepted}
}

func object[T any](status int, value T) response {
	answer := text(status, "")
	answer.body = must(json.Marshal(value))
	return answer
}

func (r response) notFound() response {
	r.outcome = NotFound
	return r
}

// envelope wraps every reply of v3.
type envelope[T any] struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    T      `json:"data"`
}

func acknowledge(r *Request) response {
	if r.call.v3 {
		return text(http.StatusOK, `{"code":0,"message":"success","data":"ok"}`)
	}
	return text(http.StatusOK, "ok")
}

// springError is how the web framework under Nacos fails a request, whatever the API.
func springError(r *Request, status int, message string) response {
	return object(status, struct {
		Timestamp time.Time `json:"timestamp"`
		Status    int       `json:"status"`
		Error     string    `json:"error"`
		Message   string    `json:"message"`
		Path      string    `json:"path"`
	}{r.Time, status, http.StatusText(status), message, r.Path})
}

// retired is how Nacos 3 refuses a v1 call.
func retired(r *Request) response {
	method, path, _ := strings.Cut(r.call.successor, " ")
	group := "client"
	if r.call.admin {
		group = "admin"
	}
	return springError(r, http.StatusGone, fmt.Sprintf(`{"code":40000,"message":"Current API will be deprecated, please use API(s) `+
		"`%s ${contextPath:nacos}%s` instead, or set `nacos.core.api.compatibility.%s.enabled=true`"+` in application.properties."}`,
		method, path, group))
}

// badInput refuses a request in the manner of its API. The code and title are for v3.
func badInput(r *Request, code int, title, message string) response {
	if r.call.v3 {
		return object(http.StatusBadRequest, envelope[string]{code, title, message})
	}
	return text(http.StatusBadRequest, message)
}

// caused is how v1 reports an exception.
func caused(status int, message string) response { return text(status, "caused: "+message+";") }
