if (!suppressMessages(require(glmnet, quietly = TRUE))) quit()
source("bench/peers/serve.R")
glmnet.control(fdev = 0, devmax = 1)

X <- read_array("X")
y <- read_array("y")
alphas <- read_array("alphas")
folds <- read_array("folds")
logistic <- !is.null(read_array("logistic"))
intercept <- logistic || inherits(X, "Matrix")
family <- if (logistic) "binomial" else "gaussian"

or <- function(name, default) if (is.null(value <- read_array(name))) default else value
ratio <- or("l1_ratio", 1)
weights <- read_array("weights")
lowest <- if (or("positive", 0)) 0 else -Inf
standardize <- as.logical(or("standardize", 0))
intercept <- intercept || standardize || !is.null(weights)

fit <- function(X, y, alphas, tol) {
  glmnet(X, y, family, weights, alpha = ratio, lambda = alphas, thresh = tol, lower.limits = lowest,
         standardize = standardize, intercept = intercept, maxit = 1e7)
}

if (is.matrix(y)) {
  designs <- if (length(dim(X)) == 3) asplit(X, 1) else list(X)
  each <- function(b, tol) fit(designs[[min(b, length(designs))]], y[b, ], alphas[b], tol)
  serve(
    function(tol) lapply(seq_along(alphas), each, tol),
    function(fits) sapply(fits, function(one) as.vector(one$beta))
  )
} else {
  solve <- function(tol) fit(X, y, alphas, tol)
  validate <- function(tol) {
    cv.glmnet(X, y, lambda = alphas, foldid = folds + 1, thresh = tol, standardize = FALSE, maxit = 1e7)
  }
  serve(solve, function(one) as.matrix(one$beta), if (is.null(folds)) solve else validate)
}
