package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/helm"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/internal/migrate/olmv0"
	"github.com/revisor-k8s/revisor/internal/settings"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

type migrateOptions struct {
	namespace, name, systemNamespace string
	release, repository              string
	all, dryRun, yes, undo           bool
	accept                           acceptedCodes

	show     changeFlags
	wait     waitFlags
	registry *registryFlags
	flags    *clusterFlags

	cmd     *cobra.Command
	cluster *cluster
	guard   *guard.Guard
	screen  *terminal.Screen
}

var acceptable = slices.Concat(olmv0.Acceptable, helm.Acceptable)

// acceptedCodes is the value of --accept, which may be repeated or have commas.
type acceptedCodes []v1.FindingCode

func (a *acceptedCodes) String() string { return joinCodes(*a) }

func (a *acceptedCodes) Type() string { return "CODE" }

func (a *acceptedCodes) Set(codes string) error {
	for code := range strings.SplitSeq(codes, ",") {
		if !slices.Contains(acceptable, v1.FindingCode(code)) {
			return fmt.Errorf("%q is no code that can be accepted; those are %s, and any other obstacle needs its cure",
				code, joinCodes(acceptable))
		}
		*a = append(*a, v1.FindingCode(code))
	}
	return nil
}

func joinCodes(codes []v1.FindingCode) string {
	var words []string
	for _, code := range codes {
		words = append(words, string(code))
	}
	return strings.Join(words, ", ")
}

func newMigrateCommand() *cobra.Command {
	o := &migrateOptions{wait: waitFlags{wait: true}}
	cmd := &cobra.Command{
		Use:   "migrate [SUBSCRIPTION | --helm RELEASE]",
		Short: "Move operators from OLMv0 or Helm while they run, or back",
		Long: `Migrate makes an extension of a Subscription, at the version that runs. OLMv0 keeps running for the other operators.
With --helm it takes over a release instead, with its values and its generated secrets, and restarts no pod.
It checks all before its first write, and records each step, so a run that was cut off can be repeated or undone.
Bundles, catalogs and charts are pulled from here too, with your registry credentials. It needs cluster-admin.`,
		Example: `  # What can move, and what stands in the way
  revisor migrate --all --dry-run

  # What would change for one operator; then move it; then go back
  revisor migrate argocd-operator -n operators --dry-run
  revisor migrate argocd-operator -n operators
  revisor migrate argocd-operator -n operators --undo

  # The manifests to keep in Git
  revisor migrate --all --dry-run -o yaml

  # Take over a Helm release; then give it back
  revisor migrate --helm cert-manager -n cert-manager --repo https://charts.example.com
  revisor migrate --helm cert-manager -n cert-manager --undo`,
		Args:              arguments(0, 1, ""),
		ValidArgsFunction: o.complete,
		RunE:              o.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.namespace, "namespace", "n", "", "namespace of the release, or of the Subscription (default: any)")
	flags.StringVar(&o.release, "helm", "", "take over this Helm `RELEASE`")
	flags.StringVar(&o.repository, "repo", "", "`URL` of the release's chart repository: oci://HOST/PATH or https://…")
	flags.BoolVar(&o.all, "all", false,
		"move every Subscription that is ready, dependents first, and stop at the first failure")
	flags.BoolVar(&o.dryRun, "dry-run", false,
		"report what would change and what stands in the way; with -o, print the manifests")
	flags.BoolVar(&o.undo, "undo", false, "give the operator back to OLMv0 or Helm")
	flags.BoolVarP(&o.yes, "yes", "y", false, "on a terminal, do not ask first")
	flags.StringVar(&o.name, "name", "", "name of the extension (default: the Subscription's or the release's)")
	flags.StringVar(&o.systemNamespace, "system-namespace", "",
		"Revisor's namespace, which keeps the record of each move (default: the controller's)")
	flags.BoolVar(&o.show.summary, "summary", false, "leave the fields out of the diff")
	flags.BoolVar(&o.show.full, "full", false, "show every field and every value of the diff in full")
	flags.DurationVar(&o.wait.timeout, "timeout", defaultMigrateTimeout, "how long to wait at each step; 0 is for ever")
	codes := joinCodes(acceptable)
	flags.Var(&o.accept, "accept", "move in spite of the obstacles that have this code: "+codes)
	_ = cmd.RegisterFlagCompletionFunc("accept", // The flag exists.
		cobra.FixedCompletions(strings.Split(codes, ", "), cobra.ShellCompDirectiveNoFileComp))
	cmd.MarkFlagsMutuallyExclusive("accept", "undo")
	cmd.MarkFlagsMutuallyExclusive("name", "all")
	cmd.MarkFlagsMutuallyExclusive("helm", "all")
	cmd.MarkFlagsMutuallyExclusive("name", "undo")
	o.show.format, o.registry, o.flags = addDataFormat(cmd), addRegistryFlags(cmd), addClusterFlags(cmd)
	return cmd
}

func (o *migrateOptions) run(cmd *cobra.Command, args []string) (err error) {
	switch {
	case o.release != "" && (len(args) > 0 || o.namespace == ""):
		return errors.New(`give --helm RELEASE -n NAMESPACE, and no Subscription; "helm list -A" shows the releases`)
	case o.release == "" && o.repository != "":
		return errors.New("--repo goes with --helm RELEASE")
	case o.release == "" && o.all == (len(args) == 1):
		return errors.New("give either a Subscription or --all; \"revisor migrate --all --dry-run\" lists them")
	case o.show.format.structured() && (!o.dryRun || o.undo):
		return errors.New("-o prints the manifests of a move, so it goes with --dry-run and without --undo")
	}
	o.cmd, o.screen = cmd, terminal.NewScreen(cmd.OutOrStdout())
	if o.cluster, err = o.flags.connect(cmd); err != nil {
		return err
	}
	if o.guard, err = guard.New(o.cluster.Config, &kube.Writer{}); err != nil {
		return err
	}
	if o.release != "" {
		return o.runForRelease()
	}
	records, err := o.read()
	if err != nil {
		return err
	}
	var name string
	if !o.all {
		name = args[0]
	}
	keys := records.Find(o.namespace, name)
	switch {
	case len(keys) == 0 && o.all:
		cmd.PrintErrln("There is no Subscription.")
		return nil
	case len(keys) == 0:
		return fmt.Errorf(`there is no Subscription %q%s; "revisor migrate --all --dry-run" lists those there are`,
			name, inNamespace(o.namespace))
	case len(keys) > 1 && !o.all:
		return fmt.Errorf("%s and %s have that name; pick one with -n", keys[0], keys[1])
	case o.undo:
		return o.goBack(records, keys)
	}
	return o.move(records, keys)
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " in the namespace " + namespace
}

func (o *migrateOptions) read() (*olmv0.Cluster, error) {
	if o.systemNamespace == "" {
		controller, _ := settings.Read(o.cmd.Context(), o.cluster) // The preview says if they cannot be read.
		o.systemNamespace = controller.Namespace
	}
	return olmv0.Read(o.cmd.Context(), o.cluster, o.systemNamespace)
}

func (o *migrateOptions) complete(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	c, err := o.flags.connect(cmd)
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	o.cmd, o.cluster = cmd, c
	records, err := o.read()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	var names []string
	for _, key := range records.Find(o.namespace, "") {
		names = append(names, cobra.CompletionWithDesc(key.Name, key.Namespace))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (o *migrateOptions) mover() move.Mover {
	return move.Mover{
		Client: client.WithFieldOwner(o.cluster, string(access.FieldOwner)), Guard: o.guard,
		Namespace: o.systemNamespace, Timeout: o.wait.timeout,
		Follow: func(extension *v1.ClusterExtension) error { return o.wait.follow(o.cmd, o.cluster, extension) },
		Did:    func(what string) { o.screen.Printf(terminal.Green, "  ✓ %s", what) },
		Waits:  func(what string) { o.screen.Printf(terminal.Faint, "  … waiting for %s", what) },
	}
}

// command is how to go on with one Subscription.
func (o *migrateOptions) command(key client.ObjectKey) string {
	return fmt.Sprintf("revisor migrate %s -n %s", key.Name, key.Namespace)
}

func (o *migrateOptions) ask(verb string, count int) error {
	if o.yes {
		return nil
	}
	return confirm(o.cmd, fmt.Sprintf(verb, operators(count)))
}

// refuse returns nil if no operator is blocked.
func refuse(blocked int, verb string) error {
	if blocked == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot %s yet, and nothing of it was changed", operators(blocked), verb)
}

func operators(count int) string {
	if count == 1 {
		return "1 operator"
	}
	return fmt.Sprint(count, " operators")
}

func (o *migrateOptions) move(records *olmv0.Cluster, keys []client.ObjectKey) error {
	ctx, c := o.cmd.Context(), o.cluster
	env, err := o.registry.follow(o.cmd, c).previews(o.cmd, c)
	if err != nil {
		return err
	}
	printWarnings(o.cmd, env.Warnings)
	if err := c.Get(ctx, client.ObjectKey{Name: o.systemNamespace}, &corev1.Namespace{}); err != nil {
		return fmt.Errorf("%w; name Revisor's with --system-namespace", err)
	}
	planner := &olmv0.Planner{Client: c, Previews: env, Accept: o.accept}
	plans, err := planner.Plan(ctx, records, keys, o.name)
	if err != nil {
		return err
	}
	if err := o.report(plans); err != nil {
		return err
	}
	refusal := refuse(len(withState(plans, move.Blocked)), "move")
	due := withState(plans, move.Ready, move.Interrupted)
	if o.dryRun || len(due) == 0 {
		return refusal
	}
	if err := o.ask("Move %s to Revisor? Its pods are replaced once.", len(due)); err != nil {
		return err
	}
	for i, plan := range due {
		if i > 0 && plan.State() == move.Ready {
			if plan, err = o.replan(planner, due[i:]); err != nil {
				return err
			}
		}
		if err := o.moveOne(plan); err != nil {
			return err
		}
	}
	return refusal
}

// replan looks again at the first of some plans, since the moves before it have taken time and changed the cluster.
func (o *migrateOptions) replan(planner *olmv0.Planner, rest []*olmv0.Plan) (*olmv0.Plan, error) {
	records, err := o.read()
	if err != nil {
		return nil, err
	}
	key := rest[0].Subscription
	plans, err := planner.Plan(o.cmd.Context(), records, []client.ObjectKey{key}, "", rest[1:]...)
	if err != nil {
		return nil, err
	} else if plans[0].State() == move.Blocked {
		return nil, fmt.Errorf("%s can no longer move: %w", key, plans[0].Obstacles[0])
	}
	now, said := plans[0], rest[0]
	if !slices.Equal(now.Differences, said.Differences) || !slices.Equal(now.Accepted, said.Accepted) {
		printMove(o.screen, now)
	}
	return now, nil
}

func withState(plans []*olmv0.Plan, states ...move.State) []*olmv0.Plan {
	isOther := func(plan *olmv0.Plan) bool { return !slices.Contains(states, plan.State()) }
	return slices.DeleteFunc(slices.Clone(plans), isOther)
}

func (o *migrateOptions) moveOne(plan *olmv0.Plan) error {
	ctx, key, mover := o.cmd.Context(), plan.Subscription, olmv0.Mover{Mover: o.mover()}
	o.screen.Printf(terminal.Plain, "")
	o.screen.Printf(terminal.Bold, "Moving %s at %s", key, plan.Version)
	err := mover.Move(ctx, plan.Record)
	switch {
	case err == nil:
		o.screen.Printf(terminal.Green, "%s has moved, and stays at %s until you upgrade it. The way back: %s --undo",
			key, plan.Version, o.command(key))
		return nil
	case mover.Gone(ctx, plan.Record):
		return fmt.Errorf("%s: %w\nOLMv0 still has the operator", key, err)
	}
	return fmt.Errorf("%s: %w\nThe operator keeps running. Go on with %q, or go back by adding --undo",
		key, err, o.command(key))
}

func (o *migrateOptions) goBack(records *olmv0.Cluster, keys []client.ObjectKey) error {
	var due []client.ObjectKey
	var refused int
	for _, key := range slices.Backward(records.DependentsFirst(keys)) {
		record := records.RecordOf(key)
		if record == nil {
			if !o.all {
				o.screen.Printf(terminal.Plain, "OLMv0 has %s; there is nothing to undo.", key)
			}
			continue
		}
		obstacles := records.ObstaclesToUndo(record, due)
		if len(obstacles) > 0 {
			refused++
			o.screen.Printf(terminal.Bold, "%s cannot go back to OLMv0", key)
			printObstacles(o.screen, "blocked", obstacles)
			continue
		}
		o.screen.Printf(terminal.Bold, "%s can go back to OLMv0 at %s", key, record.Version)
		printNotes(o.screen, "note", records.PlanUndo(record, due))
		due = append(due, key)
	}
	refusal := refuse(refused, "go back")
	if o.dryRun || len(due) == 0 {
		return refusal
	}
	if err := o.ask("Give %s back to OLMv0?", len(due)); err != nil {
		return err
	}
	mover := olmv0.Mover{Mover: o.mover()}
	for _, key := range due {
		o.screen.Printf(terminal.Plain, "")
		o.screen.Printf(terminal.Bold, "Returning %s", key)
		if err := mover.Undo(o.cmd.Context(), records.RecordOf(key)); err != nil {
			return fmt.Errorf("%s: %w\nThe operator keeps running. Go on with %q", key, err, o.command(key)+" --undo")
		}
		o.screen.Printf(terminal.Green, "OLMv0 has %s again.", key)
	}
	return refusal
}
