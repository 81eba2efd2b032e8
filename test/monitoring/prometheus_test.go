//go:build nacos

package monitoring

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"nacos-registrar.dev/nacos-registrar/internal/testenv"
)

const configuration = `
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [rules.yaml]
scrape_configs:
  - job_name: nacos-registrar
    static_configs: [{targets: [%s]}]
`

// prometheus is a real Prometheus.
type prometheus struct {
	t   *testing.T
	url string
}

func startPrometheus(t *testing.T, rules []byte, managers ...*testenv.Manager) prometheus {
	t.Helper()
	var targets []string
	for _, manager := range managers {
		targets = append(targets, strconv.Quote(strings.TrimPrefix(manager.MetricsURL, "http://")))
	}
	var log testenv.Output
	address := must(testenv.FreeAddress())(t)
	cmd := exec.CommandContext(t.Context(), must(testenv.Tool("prometheus"))(t), "--web.listen-address", address)
	cmd.Dir, cmd.Stderr = t.TempDir(), &log
	err := errors.Join(
		os.WriteFile(filepath.Join(cmd.Dir, "rules.yaml"), rules, 0o600),
		os.WriteFile(filepath.Join(cmd.Dir, "prometheus.yml"), fmt.Appendf(nil, configuration, strings.Join(targets, ", ")), 0o600),
		cmd.Start())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // The test's context has killed it.
			t.Log(&log)
		}
	})
	return prometheus{t: t, url: "http://" + address}
}

func get(t *testing.T, address string) ([]byte, error) {
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil))(t)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

// await waits until a query returns a number.
func (p prometheus) await(format string, args ...any) {
	p.t.Helper()
	query := fmt.Sprintf(format, args...)
	testenv.Eventually(p.t, func() error {
		body, err := get(p.t, p.url+"/api/v1/query?query="+url.QueryEscape(query))
		if err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
		samples := decode[struct{ Data struct{ Result model.Vector } }](p.t, body).Data.Result
		if !slices.ContainsFunc(samples, func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) }) {
			return fmt.Errorf("%s returns no data", query)
		}
		return nil
	})
}
