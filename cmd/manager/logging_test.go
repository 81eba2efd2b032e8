package main

import (
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

type countedValue struct{ encodings int }

func (v *countedValue) String() string {
	v.encodings++
	return "checkout"
}

func TestALoggersValuesAreEncodedOnlyForALineThatIsWritten(t *testing.T) {
	var output strings.Builder
	var service countedValue
	log := newLogger(&zap.Options{DestWriter: &output}).WithValues("service", &service).WithValues("pod", "checkout-0")

	log.V(1).Info("below the level")
	if service.encodings != 0 || output.Len() != 0 {
		t.Fatalf("a line below the level caused %d encodings and the output %q", service.encodings, output.String())
	}

	log.Info("registered", "port", 8080)
	if want := `"msg":"registered","service":"checkout","pod":"checkout-0","port":8080}`; !strings.Contains(output.String(), want) {
		t.Errorf("the output %q lacks %s", output.String(), want)
	}
}
