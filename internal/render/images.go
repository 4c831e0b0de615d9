package render

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func rewriteImages(in *installation, deployment *appsv1.Deployment) error {
	if in.RewriteImage != nil {
		bundle.EachImage(&deployment.Spec.Template.Spec, in.RewriteImage)
	}
	return nil
}
