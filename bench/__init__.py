"""Problems, references and peers for timing fastsolve and checking its answers."""
