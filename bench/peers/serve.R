# The R side of remote.py.

folder <- tail(commandArgs(TRUE), 1)

read_numbers <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}

read_array <- function(name) {
  if (!file.exists(file.path(folder, paste0(name, ".shape")))) return(NULL)
  shape <- read_numbers(paste0(name, ".shape"))
  if (file.exists(file.path(folder, name))) {
    return(if (length(shape) > 1) array(read_numbers(name), shape) else read_numbers(name))
  }
  part <- function(suffix) read_numbers(paste0(name, suffix))
  Matrix::sparseMatrix(part(".indices"), p = part(".indptr"), x = part(".data"), dims = shape, index1 = FALSE)
}

elapsed <- function(work) {
  start <- Sys.time()
  force(work)
  as.numeric(Sys.time() - start, units = "secs")
}

# solve and timed take a tolerance; read turns the result of solve into the answer.
serve <- function(solve, read, timed = solve) {
  input <- file("stdin", "r")
  cat("ready\n")
  while (length(line <- readLines(input, 1))) {
    words <- strsplit(line, " ")[[1]]
    tol <- as.numeric(words[2])
    if (words[1] == "answer") {
      seconds <- elapsed(result <- suppressWarnings(solve(tol)))
      writeBin(as.double(read(result)), file.path(folder, "answer"))
    } else {
      times <- c()
      while (length(times) < 3 || sum(times) < 1) times <- c(times, elapsed(timed(tol)))
      seconds <- median(times)
    }
    cat(format(seconds, digits = 9), "\n")
  }
}
