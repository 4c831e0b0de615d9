package storage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maxWriters bounds the memory, since a client may use a new name for each write.
	maxWriters   = 1000
	writersShown = 10
)

// Writers names the field managers whose last write to an object was at a removed version, or returns "".
func (m *Migrator) Writers(ctx context.Context, migration Migration) (string, error) {
	if m.unusable != nil {
		return "", m.unusable
	}
	// Any version shows the same metadata. The storage version is the least likely to need a conversion webhook.
	versions := []string{migration.storageVersion()}
	for _, version := range migration.CRD.Spec.Versions {
		if version.Served && !version.Storage {
			versions = append(versions, version.Name)
		}
	}
	var err error
	for _, version := range versions {
		objects := map[string]int{}
		resource := migration.resource(version)
		_, err = m.cluster.Pager.EachMetadata(ctx, resource, func(object *metav1.PartialObjectMetadata) error {
			for _, manager := range migration.writersOf(object.ManagedFields) {
				if objects[manager] > 0 || len(objects) < maxWriters {
					objects[manager]++
				}
			}
			return nil
		})
		if err == nil {
			return describeWriters(objects), nil
		}
	}
	return "", err
}

// writersOf leaves out a manager that has written at another version since. The API server keeps its older entry.
func (m Migration) writersOf(entries []metav1.ManagedFieldsEntry) (managers []string) {
	for _, entry := range entries {
		movedOn := slices.ContainsFunc(entries, func(other metav1.ManagedFieldsEntry) bool {
			return other.Manager == entry.Manager && !m.removes(other.APIVersion) && entry.Time.Before(other.Time)
		})
		if m.removes(entry.APIVersion) && !movedOn && entry.Manager != fieldManager &&
			!slices.Contains(managers, entry.Manager) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

func describeWriters(objects map[string]int) string {
	managers := slices.Sorted(maps.Keys(objects))
	slices.SortStableFunc(managers, func(a, b string) int { return objects[b] - objects[a] })
	var parts []string
	for _, manager := range managers[:min(len(managers), writersShown)] {
		noun := "objects"
		if objects[manager] == 1 {
			noun = "object"
		}
		parts = append(parts, fmt.Sprintf("%s (%d %s)", manager, objects[manager], noun))
	}
	if more := len(managers) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, ", ")
}
