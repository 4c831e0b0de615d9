package registry

import (
	"net/http"
	"regexp"
	"slices"
)

var (
	// attachmentPath matches a request for one of the tags under which things are attached to an image.
	attachmentPath = regexp.MustCompile(`/manifests/(sha\d+-[0-9a-f]+(?:\.\w+)?)$`)
	referrersPath  = regexp.MustCompile(`/referrers/sha\d+:[0-9a-f]+$`)
)

// absenceAs404 is for the registries, and the proxies before them, that answer 403 for what they lack. It restates
// that as 404 on each request that only asks whether something is there, also those that the registry library makes.
type absenceAs404 struct {
	next http.RoundTripper
	// tags lists the repository's tags.
	tags func() ([]string, error)
}

func (t absenceAs404) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	for request.Response != nil { // The answer may come from the storage that the registry has redirected to.
		request = request.Response.Request
	}
	if err == nil && t.meansAbsent(request, response.StatusCode) {
		response.StatusCode = http.StatusNotFound
	}
	return response, err
}

func (t absenceAs404) meansAbsent(request *http.Request, status int) bool {
	if referrersPath.MatchString(request.URL.Path) {
		return slices.Contains([]int{http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented}, status)
	}
	if status != http.StatusForbidden {
		return false
	}
	if request.Method == http.MethodHead {
		return true // If access is denied, the download or the upload that follows says so.
	}
	attachment := attachmentPath.FindStringSubmatch(request.URL.Path)
	if attachment == nil || request.Method != http.MethodGet {
		return false
	}
	// A signature that is there and is denied must not be left behind, or overwritten.
	tags, err := t.tags()
	if err != nil {
		return answered(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound,
			http.StatusMethodNotAllowed, http.StatusNotImplemented) // The registry lists no tags for us.
	}
	return !slices.Contains(tags, attachment[1])
}
