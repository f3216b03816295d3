//! The distance metrics of k-medoids and the silhouette.

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Euclidean,
    SquaredEuclidean,
    /// Requires rows of unit norm, for which it is half the squared Euclidean distance.
    Cosine,
    Manhattan,
    Chebyshev,
    /// The fraction of the columns in which two rows differ.
    Hamming,
    /// Of the columns in which either row is nonzero, the fraction in which only one is.
    Jaccard,
    /// Requires dense rows of unit norm and three columns, and is the angle between them.
    Haversine,
}
