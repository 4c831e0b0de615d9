// Command prepare fetches all that the real node's scenarios need, since they run without a way out to the network.
package main

import (
	"context"
	"log"
	"os"

	"github.com/revisor-k8s/revisor/test/node"
	"github.com/revisor-k8s/revisor/test/tools"
)

func main() {
	log.SetFlags(0)
	ctx := context.Background()
	if _, err := node.Prepare(ctx); err != nil {
		log.Fatal("error: ", err)
	}
	programs := []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}
	if node.HasCloudNativePG(os.Getenv("CORPUS")) {
		programs = append(programs, node.CloudNativePG)
	}
	for _, name := range programs {
		if _, err := tools.Find(ctx, name); err != nil {
			log.Fatal("error: ", err)
		}
	}
}
