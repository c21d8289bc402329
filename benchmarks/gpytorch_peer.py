"""GPyTorch's variational classifier, behind sklearn's two methods."""

import gpytorch
import numpy as np
import torch
from gpytorch import variational


class Latents(gpytorch.models.ApproximateGP):
    """A function for each class; they share the inducing rows and an RBF kernel."""

    def __init__(self, inducing, n_classes):
        weights = variational.MeanFieldVariationalDistribution(
            len(inducing), batch_shape=torch.Size([n_classes])
        )
        strategy = variational.VariationalStrategy(self, inducing, weights)
        super().__init__(
            variational.IndependentMultitaskVariationalStrategy(strategy, n_classes)
        )
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
        self.kernel.base_kernel.lengthscale, self.kernel.outputscale = 6.0, 10.0

    def forward(self, X):
        return gpytorch.distributions.MultivariateNormal(
            X.new_zeros(X.shape[:-1]), self.kernel(X)
        )


class Classifier:
    def fit(self, X, y, n_inducing=500, n_epochs=3):
        torch.manual_seed(0)
        X, y, k = torch.tensor(X), torch.tensor(y.astype(np.int64)), int(y.max()) + 1
        self.model = Latents(X[:n_inducing].clone(), k)
        softmax = gpytorch.likelihoods.SoftmaxLikelihood(
            num_classes=k, mixing_weights=False
        )
        bound = gpytorch.mlls.VariationalELBO(softmax, self.model, len(X))
        adam = torch.optim.Adam(self.model.parameters(), 0.03)
        for _ in range(n_epochs):
            for i in torch.randperm(len(X)).split(500):
                adam.zero_grad()
                (-bound(self.model(X[i]), y[i])).backward()
                adam.step()
        return self

    @torch.no_grad()
    def score(self, X, y):
        found = [self.model(rows).mean.argmax(1) for rows in torch.tensor(X).split(500)]
        return np.mean(torch.cat(found).numpy() == y)
