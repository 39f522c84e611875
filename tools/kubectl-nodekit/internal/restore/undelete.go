package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"nodekit.dev/nodekit/internal/kube"
	"nodekit.dev/nodekit/internal/volumekeys"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/cluster"
	"nodekit.dev/nodekit/tools/kubectl-nodekit/internal/phrase"
)

// rehearse has the API server try what could fail after the present claim has been deleted, and words the plan.
func (c *Claim) rehearse(ctx context.Context, in *cluster.Cluster) error {
	u := c.undo
	if c.claim == nil || c.replaces() {
		err := in.Client.Create(ctx, u.wanted.DeepCopy(), client.DryRunAll)
		// The present claim's share of a quota is freed before the new claim is made.
		if client.IgnoreAlreadyExists(err) != nil && (c.claim == nil || !strings.Contains(err.Error(), "exceeded quota")) {
			return fmt.Errorf("it can't be created: %w", err)
		}
	}
	if c.replaces() {
		pods, err := c.keepers(ctx, in)
		if err != nil {
			return err
		}
		if why, down := cluster.NotReady(u.node); down && len(pods) > 0 {
			return fmt.Errorf("its pods could not start on %s, which is not Ready: %s", u.node.Name, why)
		}
		for i := range pods {
			if err := c.evict(ctx, in, &pods[i], metav1.DryRunAll); err != nil {
				return err
			}
			u.evicted = append(u.evicted, pods[i].Name)
			u.grace = max(u.grace, time.Duration(ptr.Deref(pods[i].Spec.TerminationGracePeriodSeconds, 0))*time.Second)
		}
		if err := budgetsAllowAll(ctx, in, pods); err != nil {
			return err
		}
	}
	c.Message = c.describeUndo("would be")
	return nil
}

// describeUndo words the steps, with "was" or "would be".
func (c *Claim) describeUndo(tense string) string {
	u := c.undo
	sentences := []string{fmt.Sprintf("The PV %s on %s %s given back to it, with the policy Retain.", c.Volume, u.node.Name, tense)}
	if c.replaces() {
		sentences = append(sentences, fmt.Sprintf("The claim %s deleted and created again.", tense))
	} else if c.claim == nil {
		sentences = append(sentences, fmt.Sprintf("The claim %s created.", tense))
	}
	for _, pod := range u.evicted {
		sentences = append(sentences, fmt.Sprintf("The pod %s %s evicted.", pod, tense))
	}
	if u.aside != nil {
		sentences = append(sentences, fmt.Sprintf("Its newer PV %s %s set aside with its data, also with the policy Retain.", u.aside.Name, tense))
	}
	return strings.Join(sentences, " ")
}

// undelete gives the volume back. Both PVs have the policy Retain before anything is deleted, so no interruption loses data.
func (c *Claim) undelete(ctx context.Context, in *cluster.Cluster, timeout time.Duration) {
	for _, step := range []func(context.Context, *cluster.Cluster, time.Duration) error{c.setAside, c.reserve, c.remove, c.rebind} {
		if err := step(ctx, in, timeout); err != nil {
			c.Outcome, c.Message = Failed, "The restore is not finished: "+phrase.Sentence(err.Error())+" Run this again."
			return
		}
	}
	c.Outcome, c.Message = Restored, c.describeUndo("was")
}

// retain sets the policy Retain along with another change. The lock fails the patch if the PV is no longer as it was judged.
func retain(ctx context.Context, in *cluster.Cluster, read *corev1.PersistentVolume, change func(*corev1.PersistentVolume)) error {
	pv := read.DeepCopy()
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	change(pv)
	switch err := in.Client.Patch(ctx, pv, client.MergeFromWithOptions(read, client.MergeFromWithOptimisticLock{})); {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return fmt.Errorf("the PV %s changed meanwhile", pv.Name)
	case err != nil:
		return cluster.Refusal(corev1.SchemeGroupVersion.WithKind("PersistentVolume"), "patch", "", err)
	}
	return nil
}

func (c *Claim) setAside(ctx context.Context, in *cluster.Cluster, _ time.Duration) error {
	if c.undo.aside == nil {
		return nil
	}
	return retain(ctx, in, c.undo.aside, func(pv *corev1.PersistentVolume) {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volumekeys.SetAsideAnnotation, string(c.claim.UID))
	})
}

// reserve keeps the PV for the next claim of this name, whoever creates that claim.
func (c *Claim) reserve(ctx context.Context, in *cluster.Cluster, _ time.Duration) error {
	saved, err := json.Marshal(c.undo.wanted)
	if err != nil {
		return err
	}
	change := func(pv *corev1.PersistentVolume) {
		// This tells an agent that missed the deleted claim, or may not annotate PVs, whose data the reservation is for.
		if last := pv.Spec.ClaimRef.UID; last != "" && pv.Annotations[volumekeys.UsedByAnnotation] == "" {
			metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volumekeys.UsedByAnnotation, string(last))
		}
		pv.Spec.ClaimRef.UID, pv.Spec.ClaimRef.ResourceVersion = "", ""
		// Kubernetes takes a Lost claim back only if the PV has its UID.
		if c.claim != nil && !c.replaces() && c.claim.Spec.VolumeName != "" {
			pv.Spec.ClaimRef.UID = c.claim.UID
		}
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, restoringAnnotation, string(saved))
		// With this annotation, Kubernetes would free the PV for anyone if the claim were bound elsewhere.
		delete(pv.Annotations, volumekeys.BoundByControllerAnnotation)
		delete(pv.Annotations, volumekeys.SetAsideAnnotation)
		// The agent would go on holding a volume that is marked as given up.
		delete(pv.Annotations, volumekeys.GivenUpAnnotation)
	}
	if c.step == remake {
		change(c.pv)
		return in.Client.Create(ctx, c.pv)
	}
	return retain(ctx, in, c.pv, change)
}

// remove deletes the present claim before it evicts the pods, so that their replacements can't start on the newer volume.
func (c *Claim) remove(ctx context.Context, in *cluster.Cluster, timeout time.Duration) error {
	if !c.replaces() {
		return nil
	}
	if err := in.Client.Delete(ctx, c.claim, client.Preconditions{UID: &c.claim.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("the claim can't be deleted: %w", err)
	}
	var obstacle error
	err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, timeout+c.undo.grace, true, func(context.Context) (bool, error) {
		var gone bool
		gone, obstacle = c.evictKeepers(ctx, in)
		return gone, nil
	})
	if err != nil {
		return cmp.Or(obstacle, errors.New("the newer claim is still Terminating"))
	}
	return nil
}

// evictKeepers reads the claim after the pods, so that it never evicts a pod that has started with the restored claim.
func (c *Claim) evictKeepers(ctx context.Context, in *cluster.Cluster) (gone bool, _ error) {
	pods, err := c.keepers(ctx, in)
	if err != nil {
		return false, err
	}
	now := &corev1.PersistentVolumeClaim{}
	found, err := in.Get(ctx, client.ObjectKeyFromObject(c.claim), now)
	if err != nil {
		return false, err
	}
	if !found || now.UID != c.claim.UID {
		return true, nil
	}
	for i := range pods {
		err = errors.Join(err, c.evict(ctx, in, &pods[i]))
	}
	return false, err
}

// rebind creates the claim unless it exists, and checks which PV it gets.
func (c *Claim) rebind(ctx context.Context, in *cluster.Cluster, timeout time.Duration) error {
	if c.claim == nil || c.replaces() {
		if err := in.Client.Create(ctx, c.undo.wanted.DeepCopy()); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("the claim can't be created: %w", err)
		}
	}
	now := c.undo.wanted.DeepCopy()
	var obstacle error
	err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		// Each change has Kubernetes look at the claim again. After a conflict of its own, it would wait for the next resync.
		obstacle = annotate(ctx, in, now, volumekeys.RestoredAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
		return obstacle == nil && now.Status.Phase == corev1.ClaimBound, nil
	})
	if err != nil {
		return cmp.Or(obstacle, fmt.Errorf("the PV %s is reserved, but Kubernetes has not bound the claim within %s", c.Volume, timeout))
	}
	if now.Spec.VolumeName != c.Volume {
		return fmt.Errorf("the claim got the PV %s instead. The PV %s is still reserved for it", now.Spec.VolumeName, c.Volume)
	}
	return annotate(ctx, in, c.pv, restoringAnnotation, nil)
}

// annotate sets one annotation, or removes it if the value is nil.
func annotate(ctx context.Context, in *cluster.Cluster, o client.Object, key string, value any) error {
	return in.Client.Patch(ctx, o, kube.MetadataPatch(map[string]any{"annotations": map[string]any{key: value}}))
}
