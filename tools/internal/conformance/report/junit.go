// Package report renders conformance results: JUnit XML for programs, and one HTML page for people.
package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"strings"

	"nodekit.dev/nodekit/tools/internal/conformance/results"
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Time       string          `xml:"time,attr,omitempty"`
	Timestamp  string          `xml:"timestamp,attr,omitempty"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
	Output     string          `xml:"system-out,omitempty"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr,omitempty"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit has a suite for each check. One that was not run has a single, skipped case.
func JUnit(checks results.Checks) ([]byte, error) {
	var all junitSuites
	for _, check := range checks {
		suite := junitSuiteOf(check)
		all.Suites = append(all.Suites, suite)
		all.Tests, all.Failures, all.Skipped = all.Tests+suite.Tests, all.Failures+suite.Failures, all.Skipped+suite.Skipped
	}
	text, err := xml.MarshalIndent(all, "", " ")
	return append([]byte(xml.Header), text...), err
}

func junitSuiteOf(check results.Check) junitSuite {
	suite, run := junitSuite{Name: check.String()}, check.Run
	if run == nil {
		suite.junitCounts = junitCounts{Tests: 1, Skipped: 1}
		suite.Cases = []junitCase{{Class: check.Slug(), Name: check.String(), Skipped: &junitMessage{Message: string(results.NotRun)}}}
		return suite
	}
	suite.junitCounts = junitCounts{Tests: len(run.Cases), Failures: len(check.Failures())}
	suite.Time, suite.Timestamp = fmt.Sprintf("%.3f", run.Seconds), run.Started.UTC().Format("2006-01-02T15:04:05")
	suite.Properties = []junitProperty{{"commit", run.Commit}, {"kubernetes", run.Kubernetes}, {"command", run.Command}}
	suite.Output = cmp.Or(run.Log, strings.Join(run.Summary, "\n"))
	for _, c := range run.Cases {
		// Many readers ignore suites, so the class has to tell one version's run from another's.
		entry := junitCase{Class: check.Slug(), Name: c.Title(), Time: fmt.Sprintf("%.3f", c.Seconds)}
		if c.Problem != "" {
			entry.Failure = &junitMessage{Message: c.Problem, Text: c.Output}
		}
		suite.Cases = append(suite.Cases, entry)
	}
	return suite
}
