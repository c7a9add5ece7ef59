if (!suppressMessages(require(softImpute, quietly = TRUE))) quit()
source("bench/peers/serve.R")

M <- as(read_array("M"), "Incomplete")
alpha <- read_array("alpha")
rank <- read_array("rank") + 1 # the least that shows the limit does not bind
method <- tail(commandArgs(TRUE), 2)[1]

serve(
  function(tol) {
    set.seed(1)
    softImpute(M, rank, alpha, type = method, thresh = tol, maxit = 1e4)
  },
  function(fit) t(rbind(as.matrix(fit$u) %*% diag(fit$d, length(fit$d)), as.matrix(fit$v)))
)
