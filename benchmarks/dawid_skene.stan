// Biased Worker with the true classes summed out, and the priors of crowd_models.
data {
  int<lower=1> n_votes, n_items, n_workers, n_classes;
  array[n_votes] int item, worker, label;
  vector[n_classes] prevalence_prior;
  array[n_classes] vector[n_classes] confusion_prior;
}
parameters {
  simplex[n_classes] prevalence;
  array[n_workers, n_classes] simplex[n_classes] confusion;
}
model {
  array[n_workers, n_classes] vector[n_classes] log_table;  // worker, given class, true class
  array[n_items] vector[n_classes] joint = rep_array(log(prevalence), n_items);
  prevalence ~ dirichlet(prevalence_prior);
  for (k in 1:n_classes) {
    confusion[:, k] ~ dirichlet(confusion_prior[k]);
    for (j in 1:n_workers) {
      log_table[j, :, k] = to_array_1d(log(confusion[j, k]));
    }
  }
  for (v in 1:n_votes) {
    joint[item[v]] += log_table[worker[v], label[v]];
  }
  for (i in 1:n_items) {
    target += log_sum_exp(joint[i]);
  }
}
