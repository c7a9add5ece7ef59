if (!suppressMessages(require(glassoFast, quietly = TRUE))) quit()
source("bench/peers/serve.R")

S <- read_array("S")
alphas <- read_array("alphas")
penalties <- lapply(alphas, function(alpha) alpha * (1 - diag(nrow(S))))

solve <- function(tol) {
  fits <- list(glassoFast(S, penalties[[1]], thr = tol))
  for (k in seq_along(alphas)[-1]) {
    last <- fits[[k - 1]]
    # Shrinking towards S keeps the start feasible; without that it can loop for ever.
    start <- S + alphas[k] / alphas[k - 1] * (last$w - S)
    fits[[k]] <- glassoFast(S, penalties[[k]], thr = tol, start = "warm", w.init = start, wi.init = last$wi)
  }
  fits
}
serve(solve, function(fits) sapply(fits, function(fit) fit$wi))
